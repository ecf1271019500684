"""A real Postfix in a temporary folder, on loopback. It fills one maildir, relays nowhere and asks DNS nothing."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from sendlatch.testing import Received, free_port
from tests.support import eventually, need, program

_MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/log
maillog_file_prefixes = {folder}
myhostname = mail.acme.example
mydestination =
mynetworks =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
alias_maps =
alias_database =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
default_transport = error
relay_transport = error
smtpd_relay_restrictions = defer_unauth_destination
smtpd_helo_required = yes
smtpd_helo_restrictions = reject_non_fqdn_helo_hostname, reject_invalid_helo_hostname
smtpd_error_sleep_time = 0
in_flow_delay = 0
virtual_mailbox_domains = acme.example
virtual_mailbox_base = {folder}/mail
virtual_mailbox_maps = regexp:{folder}/users
virtual_uid_maps = static:{uid}
virtual_gid_maps = static:{gid}
"""
_SERVICES = """
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
proxymap unix - - n - - proxymap
error unix - - n - - error
virtual unix - n n - - virtual
anvil unix - - n - 1 anvil
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """Its users are user0@acme.example, user1@acme.example and so on."""

    def __init__(self, **listeners):
        """Each listener has a name in `urls`, and its own settings."""
        self._postfix = program("postfix")
        need(os.geteuid() == 0, "root, to run Postfix")
        self._ports = {name: free_port() for name in listeners}
        self.urls = {name: f"smtp://127.0.0.1:{port}" for name, port in self._ports.items()}
        self._listeners = "".join(
            f"127.0.0.1:{self._ports[name]} inet n - n - - smtpd {' '.join(f'-o {one}' for one in settings)}\n"
            for name, settings in listeners.items()
        )

    def __enter__(self):
        self._folder = folder = Path(tempfile.mkdtemp(prefix="sendlatch-postfix-"))
        folder.chmod(0o755)
        nobody = pwd.getpwnam("nobody")
        for name in ("etc", "queue", "mail"):
            (folder / name).mkdir(0o755)
        os.chown(folder / "mail", nobody.pw_uid, nobody.pw_gid)
        (folder / "users").write_text(r"/^user[0-9]+@acme\.example$/ all/" + "\n")
        (folder / "etc/main.cf").write_text(_MAIN.format(folder=folder, uid=nobody.pw_uid, gid=nobody.pw_gid))
        (folder / "etc/master.cf").write_text(self._listeners + _SERVICES)
        for file in (folder / "etc").iterdir():
            os.utime(file, (1e9, 1e9))  # Postfix waits for a file that has only just been written.
        self._control("start")
        eventually(self._listening)
        return self

    def __exit__(self, *_):
        self._control("stop")
        shutil.rmtree(self._folder)

    def _control(self, verb):
        done = subprocess.run([self._postfix, "-c", self._folder / "etc", verb], capture_output=True, text=True)
        assert not done.returncode, done.stderr + self.log

    def _listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", next(iter(self._ports.values())))):
            return True

    @property
    def log(self):
        return log.read_text() if (log := self._folder / "log").exists() else ""

    def copies(self, grant):
        """What has been delivered of an email: one copy for each recipient."""
        delivered = (file.read_bytes() for file in self._folder.glob("mail/all/new/*"))
        return [Received("", [], data) for data in delivered if f"X-Sendlatch-Id: {grant.message_id}".encode() in data]
