"""A stand-in for Resend, written from its published API reference."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.smtp import Served, Tripwire

API_KEY = "re_test_key"
_FIELDS = {"from", "to", "cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments"}


class FakeResend(Served, Tripwire, ThreadingHTTPServer):
    STEPS = ("received", "accepted", "replied")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"resend://127.0.0.1:{self.server_port}"
        self.sent = []
        self.requests = []
        #: Errors to answer with, one a time, as (status, name) and perhaps a message.
        self.errors = []
        self.keys = {}
        self.lock = threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, **body):
        usual = {"statusCode": status, "message": "See the docs."} if status >= 400 else {}
        content = json.dumps(usual | body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        known = self.headers["Authorization"] == f"Bearer {API_KEY}"
        self.answer(401 if known else 400, name="restricted_api_key" if known else "validation_error")

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        key, email = self.headers["Idempotency-Key"], json.loads(body)
        server.requests.append((key, body))
        if server.at("received"):
            return None
        if self.headers["Authorization"] != f"Bearer {API_KEY}":
            return self.answer(403, name="invalid_api_key")
        if server.errors:
            status, *said = server.errors.pop(0)
            return self.answer(status, **dict(zip(("name", "message"), said, strict=False)))
        if not {"from", "to", "subject"} <= email.keys() <= _FIELDS or len(email["to"]) > 50:
            return self.answer(422, name="validation_error")
        with server.lock:
            if not key or key not in server.keys:
                server.sent.append(email)
                server.keys[key] = body, f"email-{len(server.sent)}"
        if server.keys[key][0] != body:
            return self.answer(409, name="invalid_idempotent_request")
        if server.at("accepted"):
            return None
        self.answer(200, id=server.keys[key][1])
        return server.at("replied")
