"""Has the release write the fixtures: `python -m tests.release.write CHECKOUT`, after `make test` in the checkout.

The fixtures are a record of what users hold. When a test of them fails, fix the code and leave them as they are.
"""

import json
import secrets
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import httpx

from sendlatch import Denied, compose
from sendlatch.v1.gate_pb2 import ConsumeRequest, ReportRequest
from tests.release.deployment import FIXTURES, RELEASE, Deployment, as_json
from tests.support import ROOT, environment, eventually, program
from tests.support.postgres import Cluster

# Large enough to be stored as a blob.
PRICES = {"filename": "prices.bin", "content_type": "application/octet-stream", "content": bytes(range(256)) * 33}
CONTRACT = {"filename": "Contract.pdf", "content_type": "application/pdf", "content": b"%PDF-1.7"}
PROGRAM = {"filename": "setup.exe", "content_type": "application/octet-stream", "content": b"MZ"}
LOGO = {"filename": "logo.gif", "content_type": "image/gif", "content": b"GIF89a", "content_id": "logo", "inline": True}
EVERY_FIELD = {
    "to": ["Zoë Müller <zoe@bücher.example>", "orders@client.example"],
    "cc": "team@acme.example",
    "bcc": "archive@acme.example",
    "reply_to": "help@acme.example",
    "subject": "Größe 見積もり 100%",
    "text": "It's here.\r\n\tA back\\slash, é and e\u0301.\n",
    "html": '<p>It\'s here. <img src="cid:logo"></p>',
    "attachments": [PRICES, LOGO],
    "in_reply_to": "<2@client.example>",
    "references": ["<1@client.example>", "<2@client.example>"],
    "headers": {"Importance": "high"},
}


def email(name, **fields):
    usual = {"sender": "Bot <bot@acme.example>", "to": f"{name}@client.example", "subject": f"About {name}"}
    return compose(**usual | {"text": "Hello.", "task": name, "tool": ("send_email", "1")} | fields)


class Story:
    """Takes grants to each state, and keeps what a test needs to carry on from there."""

    def __init__(self, gate):
        self.gate, self.ids, self.claims = gate, {}, {}

    def request(self, name, agent=None, send=False, **fields):
        grant = (agent or self.gate.agent).request(email(name, **fields), f"key-{name}", f"Note on {name}", send)
        self.ids[name] = grant.id
        return grant

    def approve(self, name, ttl=None, **options):
        grant = self.request(name, **options)
        return self.gate.reviewer.approve(grant.id, grant.fingerprint, ttl)

    def consume(self, name, grant, outcome=None, **options):
        attempt = secrets.token_urlsafe()
        request = ConsumeRequest(grant_id=grant.id, fingerprint=grant.fingerprint, attempt_id=attempt, **options)
        claim = self.gate.adapter.call(request).claim
        kept = {field: value for field, value in as_json(claim).items() if field not in ("lease", "canonical")}
        self.claims[name] = {"attempt_id": attempt, "claim": kept}
        if outcome:
            self.gate.adapter.call(
                ReportRequest(grant_id=grant.id, token=claim.token, outcome=f"OUTCOME_{outcome}", detail=f"Was {name}")
            )

    def purged(self):
        grant = self.approve("purged", attachments=[PRICES])
        self.consume("purged", grant, "ACCEPTED")
        eventually(lambda: self.gate.reviewer.get(grant.id).purged)

    def live(self):
        gate = self.gate
        self.request("pending", **EVERY_FIELD)
        self.request("to-mail", send=True)
        self.approve("quorum", timedelta(days=20_000), attachments=[CONTRACT])
        self.request("allowed", to="team@acme.example")
        self.approve("undo")
        self.consume("consumed", self.approve("consumed"))
        self.consume("retried", self.approve("retried"), "NOT_SENT")
        provider = {"scope": "provider", "window": timedelta(days=30)}
        self.consume("uncertain", self.approve("uncertain"), "UNCERTAIN", idempotency=provider)
        self.consume("revoked-late", self.approve("revoked-late"))
        gate.agent.revoke(self.ids["revoked-late"], "Too late?")
        self.approve("shop", agent=gate.shopper, sender="bot@shop.example", attachments=[PRICES])

        original = self.request("superseded")
        edit = email("superseded", text="Hello again.")
        self.ids["edit"] = gate.reviewer.approve(original.id, original.fingerprint, edited=edit).id
        approved = self.approve("approved", attachments=[PRICES])
        try:
            gate.adapter.consume(approved.id, email("approved"))
        except Denied:
            return
        raise SystemExit("The release let a changed email through.")

    def ended(self):
        gate = self.gate
        self.consume("sent", self.approve("sent"), "ACCEPTED")
        self.consume("failed", self.approve("failed"), "REFUSED")
        self.consume("resolved", self.approve("resolved"), "UNCERTAIN")
        gate.reviewer.resolve(self.ids["resolved"], "arrived", 1)
        gate.agent.wait(self.approve("mailed", send=True).id, 30)
        gate.reviewer.reject(self.request("rejected").id, "Not now.")
        self.request("denied", attachments=[PROGRAM])
        gate.agent.revoke(self.approve("revoked").id, "Plans changed.")
        expiring = self.approve("expired", 1)
        eventually(lambda: gate.reviewer.get(expiring.id).state.name == "EXPIRED")

    def unannounced(self):
        """Leaves the webhook's cursor just short of one grant."""
        hooks = self.gate.hooks
        for name, status in (("announced", 200), ("unannounced", 503)):
            hooks.status = status
            grant = self.request(name)
            eventually(lambda wanted=grant.id: wanted in str(hooks.digests))


def write(command, folder, store=None):
    """Gives the folder everything but a PostgreSQL store itself."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with Deployment(store) as gate:

        def run(*arguments):
            done = subprocess.run([command, *arguments], env=environment(gate, "reviewer"), stdout=subprocess.PIPE)
            done.check_returncode()
            return done.stdout

        gate.command, story = [command], Story(gate)
        run("audit", "rotate-key", "--config", gate.config)
        gate.env["SENDLATCH_RETENTION"] = "1s"
        gate.start()
        story.purged()
        gate.stop()

        # The first checkpoint is now by a key that has been replaced.
        run("audit", "rotate-key", "--config", gate.config)
        del gate.env["SENDLATCH_RETENTION"]
        gate.start()
        story.live()
        story.ended()
        story.unannounced()
        signed_in = httpx.post(f"{gate.url}/login", data={"token": gate.tokens["reviewer"]}, trust_env=False)
        manifest = {
            "cookie": signed_in.headers["set-cookie"].partition(";")[0],
            "webhook": gate.hooks.url,
            "claims": story.claims,
            "store": gate.read_back(story.ids),
        }
        if not store:
            (folder / "export.jsonl").write_bytes(run("audit", "export", "--tenant", "default"))
            (folder / "receipt.jws").write_bytes(run("audit", "receipt", story.ids["sent"]))
            (folder / "sent.json").write_bytes(run("show", story.ids["sent"], "--json"))
            verify = ("audit", "verify", folder / "receipt.jws", "--key", gate.folder / "signing.pub", "--json")
            manifest["receipt"] = json.loads(run(*verify))
        gate.stop()

        (folder / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")
        for pattern in ("signing.*", "checkpoints.jws", "store.db*"):
            for file in gate.folder.glob(pattern):
                shutil.copyfile(file, folder / file.name)


def main(checkout):
    head = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    if not head.startswith(RELEASE):
        raise SystemExit(f"{checkout} is at {head[:7]}, and the release is {RELEASE}.")
    image = ["--exclude-source-info", "--output", FIXTURES / "protos.binpb"]
    subprocess.run([program("buf"), "build", checkout, "--config", ROOT / "tests/release/buf.yaml", *image], check=True)

    command = checkout / ".venv/bin/sendlatch"
    write(command, FIXTURES / "sqlite")
    with Cluster() as cluster:
        url, dump = cluster.new_database(), cluster.folder / "store.sql"
        write(command, FIXTURES / "postgres", url)
        cluster.run("pg_dump", "--no-owner", "--inserts", "--file", dump, url)
        # Without psql's own commands, any driver can load it.
        lines = [
            line for line in dump.read_bytes().split(b"\n") if not line.startswith((b"\\restrict", b"\\unrestrict"))
        ]
        (FIXTURES / "postgres/store.sql").write_bytes(b"\n".join(lines))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).absolute())
