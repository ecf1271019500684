"""A real Mailpit on loopback."""

import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from sendlatch.testing import free_port
from tests.support import eventually, program


@contextmanager
def mailpit(folder):
    """Gives its mail URL, and a function that fetches a path of its API."""
    smtp_port, http_port = free_port(), free_port()

    def fetch(path):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{http_port}/api/v1/{path}") as answer:
            return answer.read()

    addresses = ["--smtp", f"127.0.0.1:{smtp_port}", "--listen", f"127.0.0.1:{http_port}"]
    options = ["--database", folder / "db", "--disable-version-check", "--smtp-disable-rdns", "--quiet"]
    with subprocess.Popen([program("mailpit"), *addresses, *options]) as process:
        try:
            eventually(lambda: fetch("messages"))
            yield f"smtp://127.0.0.1:{smtp_port}", fetch
        finally:
            process.kill()
