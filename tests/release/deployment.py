"""A sidecar on the release's configuration, with stand-ins on loopback for all that it talks to."""

import base64
import json
import shutil
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import trustme
from google.protobuf.json_format import MessageToDict

from sendlatch.testing import LocalGate, LocalSmtp, free_port
from sendlatch.v1.audit_pb2 import ListEventsRequest
from sendlatch.v1.gate_pb2 import GetRequest

RELEASE = "823ca77"
FIXTURES = Path(__file__).parent / RELEASE
TENANTS = ("default", "shop")


class Hooks(HTTPServer):
    """Keeps the notifications that it is sent, and answers with `status`."""

    status = 200

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Hook)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.digests = []


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.status
        if self.path != "/slack":
            self.server.digests.append(body["data"])
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Deployment(LocalGate):
    """Unlike a LocalGate, it waits for `start`, so that a store can be put in place first."""

    def __init__(self, store=None):
        super().__init__(store=store, web=True, env={"SENDLATCH_METRICS": f"127.0.0.1:{free_port()}"})
        self.tokens = {name: f"throwaway-{name}" for name in ("agent", "adapter", "shopper", "reviewer", "second")}
        self.agent, self.adapter, self.shopper, self.reviewer, self.second = map(self.client, self.tokens.values())
        self._stack = ExitStack()

    def __enter__(self):
        self.smtp, self.hooks = self._stack.enter_context(LocalSmtp()), self._stack.enter_context(Hooks())
        threading.Thread(target=self.hooks.serve_forever, args=[0.02], daemon=True).start()
        self._stack.callback(self.hooks.shutdown)

        for made_by_init in self.folder.iterdir():
            made_by_init.unlink()
        shutil.copytree(FIXTURES / "config", self.folder, dirs_exist_ok=True)
        config = self.config.read_text().replace("smtp://smtp.acme.example", self.smtp.url)
        self.config.write_text(config.replace("https://hooks.acme.example", self.hooks.url))
        (self.folder / "slack.url").write_text(f"{self.hooks.url}/slack")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.folder / "ca.pem")
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        return self

    def __exit__(self, *_):
        with self._stack:
            super().__exit__()

    def read_back(self, ids):
        """What the sidecar says of its store, as JSON. `ids` gives each grant's id by a name."""
        return {
            "grants": {name: self._grant(grant_id) for name, grant_id in ids.items()},
            "lists": {tenant: [grant.id for grant in self.reviewer.list(tenant=tenant)] for tenant in TENANTS},
            "chains": {tenant: self._events(tenant=tenant) for tenant in TENANTS},
        }

    def _grant(self, grant_id):
        grant = self.reviewer.call(GetRequest(grant_id=grant_id)).grant
        email = base64.b64encode(grant.action.SerializeToString(deterministic=True)).decode()
        grant.ClearField("action")
        events = [json.loads(line)["seq"] for line in self._events(grant_id=grant_id)]
        return as_json(grant) | {"email": email, "events": events}

    def _events(self, **which):
        return list(self.reviewer.call(ListEventsRequest(**which)).events)


def as_json(message):
    """With the defaults too, or a false that became true would look like an added field."""
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def released_part(now, then):
    """`now` without the fields that have been added since `then`, at any depth."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: released_part(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(released_part, now, then))
    return now
