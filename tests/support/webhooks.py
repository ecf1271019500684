"""A receiver of notifications."""

import base64
import json
import sqlite3
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.support.smtp import Served

SECRET = "whsec_" + base64.b64encode(b"0123456789abcdef01234567").decode()


class Receiver(Served, ThreadingHTTPServer):
    def __init__(self, secret_file):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.status, self._secret_file = [], 200, secret_file
        self.delay, self.retry_after, self.refuses = 0, None, None
        #: The posts that it answered with 200.
        self.taken = []

    def config(self, form="webhook", port=None, gather="50ms", tenant="default", **more):
        url = f"http://127.0.0.1:{port or self.server_port}/hook"
        keys = {"format": form, "url": url, "secret_file": str(self._secret_file), "gather": gather, **more}
        return f"[[tenants.{tenant}.notify]]\n" + "".join(f"{key} = {json.dumps(one)}\n" for key, one in keys.items())

    def digests(self):
        return [Webhook(SECRET).verify(body, headers)["data"] for headers, body in self.posts]

    def told(self, kind):
        """The data of what it took of one type, without repeats of a `webhook-id`."""
        found = {}
        for headers, body in list(self.taken):
            if (message := Webhook(SECRET).verify(body, headers))["type"] == f"grants.{kind}":
                found.setdefault(headers["webhook-id"], message["data"])
        return list(found.values())

    def outcomes(self):
        return [one for data in self.told("outcomes") for one in data["outcomes"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.status
        post = dict(self.headers), self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.refuses and self.server.refuses in post[1]:
            status = 500
        self.server.posts.append(post)
        if status == 200:
            self.server.taken.append(post)
        time.sleep(self.server.delay)
        self.send_response_only(status)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()


def free_the_locks(database):
    """Those of a sidecar that was killed, to save waiting for them."""
    with closing(sqlite3.connect(database, timeout=30)) as db, db:
        db.execute("DELETE FROM notes WHERE name LIKE 'lease:%'")
