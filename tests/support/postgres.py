"""A PostgreSQL cluster of the tests' own, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from sendlatch.testing import free_port
from tests.support import eventually, need, program

# PostgreSQL refuses to run as root. Popen's own `user` forks in a way that gRPC's threads can crash.
AS_OWNER = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"] * (os.geteuid() == 0)


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (found := debian[-1] if debian else shutil.which("initdb")) and Path(found).parent


class Cluster:
    def __init__(self):
        self._programs = need(programs(), "PostgreSQL")
        self.folder = Path(tempfile.mkdtemp(prefix="sendlatch-pg-"))
        self.port = free_port()
        if AS_OWNER:
            shutil.chown(self.folder, "postgres")
        self.run(
            "initdb", "-D", self.folder / "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"
        )

    def run(self, name, *arguments):
        subprocess.run([*AS_OWNER, self._programs / name, *arguments], check=True, stdout=subprocess.DEVNULL, cwd="/")

    def start(self, data="data", port=None):
        # The unsafe default is on purpose: the store must ask for durable commits itself.
        options = f"-p {port or self.port} -h 127.0.0.1 -k {self.folder} -c synchronous_commit=off"
        self.run("pg_ctl", "-D", self.folder / data, "-l", self.folder / "log", "-o", options, "-w", "start")

    def crash(self, data="data"):
        self.run("pg_ctl", "-D", self.folder / data, "-m", "immediate", "-w", "stop")

    def make_standby(self):
        """One that has all that was committed so far, and gets little more."""
        port = free_port()
        self.run("pg_basebackup", "-d", self.url(), "-D", self.folder / "standby", "-R", "-N", "-c", "fast")
        self.start("standby", port)
        # Pausing replay would not do: a promotion replays all that has been received.
        url = self.url().replace(f":{self.port}/", f":{port}/")
        self.sql("ALTER SYSTEM SET primary_conninfo = ''", url)
        self.sql("SELECT pg_reload_conf()", url)
        eventually(lambda: not self.sql("SELECT 1 FROM pg_stat_wal_receiver", url))

    def fail_over(self, before_promotion=lambda: None):
        """Loses the primary, and promotes the standby at its address."""
        self.crash("standby")
        self.crash()
        shutil.rmtree(self.folder / "data")
        (self.folder / "standby").rename(self.folder / "data")
        self.start()
        before_promotion()
        self.run("pg_ctl", "-D", self.folder / "data", "-w", "promote")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def cut_connections(self):
        self.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'sendlatch'")

    @contextmanager
    def pooled(self, url):
        """The same database behind PgBouncer, in transaction mode."""
        port, settings = free_port(), self.folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 6\nserver_login_retry = 1\n"
        )
        with subprocess.Popen([*AS_OWNER, program("pgbouncer"), "-q", settings], cwd="/") as pooler:
            try:
                ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                eventually(lambda: subprocess.run(ready).returncode == 0)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        if (self.folder / "standby/postmaster.pid").exists():
            self.crash("standby")
        shutil.rmtree(self.folder)
