"""Stands in for a container engine: the Dockerfile's own steps, and real users, mounts and namespaces."""

import json
import os
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.support import ROOT, eventually, program

BASE_PATH = "/opt/base:/usr/bin:/bin:/usr/sbin"
# This machine's own /usr plays the base image.
_HOST = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ssl", "/etc/hosts", "/etc/resolv.conf", "/etc/alternatives"]


def _sandbox(root, *more):
    shared = [word for path in _HOST if Path(path).exists() for word in ("--ro-bind", path, path)]
    return [
        program("bwrap"),
        "--die-with-parent",
        "--bind",
        root,
        "/",
        *shared,
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        *more,
    ]


class Image:
    def __init__(self, folder):
        self.env, stages = {}, {}
        for line in re.sub(r"\\\n", " ", (ROOT / "deploy/Dockerfile").read_text()).splitlines():
            step, _, rest = line.partition(" ")
            if step == "FROM":
                self.root = stages[rest.split()[-1]] = folder / str(len(stages))
                for directory in ("opt/base", "etc", "run", "tmp", "var/lib"):
                    (self.root / directory).mkdir(parents=True)
                (self.root / "opt/base/python").symlink_to("/usr/bin/python3")
            elif step == "COPY":
                self._copy(stages, *rest.split())
            elif step == "RUN":
                subprocess.run(
                    [*_sandbox(self.root), "sh", "-ec", rest], env=os.environ | {"PATH": BASE_PATH}, check=True
                )
            elif step == "ENV":
                self.env |= dict(word.split("=", 1) for word in shlex.split(rest))
            elif step == "USER":
                self.user = rest
            elif step == "CMD":
                self.command = json.loads(rest)
            else:
                assert step in ("", "#"), f"{step} is not understood"

    def _copy(self, stages, source, *paths):
        if source.startswith("--from="):
            shutil.copytree(f"{stages[source[7:]]}{paths[0]}", f"{self.root}{paths[1]}", symlinks=True)
            return
        Path(target := f"{self.root}{paths[0]}").mkdir()
        for kept in re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()):
            copy = shutil.copytree if (ROOT / kept).is_dir() else shutil.copy
            copy(ROOT / kept, f"{target}/{kept}")


class Engine(ExitStack):
    def __init__(self, image):
        super().__init__()
        self.image = image

    def start(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, text=True, **options))
        self.callback(process.kill)
        return process

    def network(self):
        """A new network namespace with only loopback, as the words that run a command in it."""
        holder = self.start(["unshare", "--net", "sleep", "600"])
        eventually(lambda: Path(f"/proc/{holder.pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
        enter = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        subprocess.run([*enter, program("ip"), "link", "set", "lo", "up"], check=True)
        return enter

    def container(self, network, user, mounts, env):
        """The words that run a command in a container with a read-only root. Mounts are (source, path, read-only)."""
        for _, path, _ in mounts:
            Path(f"{self.image.root}{path}").mkdir(exist_ok=True)
        binds = [word for source, path, fixed in mounts for word in ("--ro-bind" if fixed else "--bind", source, path)]
        uid, gid = user.split(":")
        become = [
            "setpriv",
            f"--reuid={uid}",
            f"--regid={gid}",
            "--clear-groups",
            "--no-new-privs",
            "--bounding-set=-all",
        ]
        variables = [f"{name}={value}" for name, value in (self.image.env | env).items()]
        sandbox = _sandbox(self.image.root, "--unshare-pid", "--chdir", "/", *binds, "--remount-ro", "/")
        return [*network, *sandbox, *become, "env", "-i", *variables]
