"""The same hundred emails, through a sidecar with much in its configuration."""

import time

from sendlatch_sidecar.identity.tokens import new_token, token_hash
from tests.bench.lives import email
from tests.bench.servers import sidecar
from tests.bench.wide.meter import Meter
from tests.support import batch, eventually
from tests.support.smtp import ScriptedSmtp
from tests.support.webhooks import SECRET, Receiver

_EMAILS = 100
_RULE = """[[rules]]
name = "rule-{0}"
when = 'words.contains("secret{0}") || recipients.exists(r, r.domain == "rival{0}.example")'
effect = "deny"
"""


def rules(count):
    return "".join(map(_RULE.format, range(count)))


def _principal(name, role, tenant="default", more=""):
    keys = f'name = "{name}"\nroles = ["{role}"]\ntenants = ["{tenant}"]\ntokens = ["{token_hash(new_token())}"]'
    return f"[[principals]]\n{keys}\n{more}\n"


def _mailbox(smtp, sender, tenant="default"):
    return f'[[tenants.{tenant}.mail]]\nurl = "{smtp.url}"\nsenders = ["{sender}"]\n'


def _tables(smtp, receiver):
    """What is counted, its usual number, and the TOML for one of them."""
    return {
        "agents, each with a reviewer": (
            50,
            lambda n: _principal(f"a{n}-bot", "agent") + _principal(f"r{n}", "reviewer", more=f'actors = ["a{n}-*"]'),
        ),
        "tenants": (10, lambda n: _principal(f"a{n}", "agent", f"t{n}") + _mailbox(smtp, "*@acme.example", f"t{n}")),
        "mailboxes": (10, lambda n: _mailbox(smtp, f"person{n}@acme.example")),
        "webhooks of other agents": (10, lambda n: receiver.config(actors=[f"a{n}-*"], events=["outcomes"])),
    }


def _costs(smtp, store, config="", policy=None):
    config += _mailbox(smtp, "bot@acme.example")
    with sidecar(config, store=store, web=True, policy=policy) as gate, Meter(gate) as meter:
        smtp.reset()
        grants = meter("Request, one at a time", list, (gate.agent.request(email(), send=True) for _ in range(_EMAILS)))
        meter.page("inbox", "/")
        meter.page("review", f"/grants/{grants[0].id}")

        def approve_and_send():
            shown = [{"shown": {"grant_id": one.id, "fingerprint": one.fingerprint}} for one in grants]
            batch(gate.reviewer, "approve", shown)
            eventually(lambda: len(smtp.received) == _EMAILS)

        meter("approve and send", approve_and_send)
        meter("two seconds' rest", time.sleep, 2)
        return meter.take()


def measure(bench, stack, new_store):
    (secret := bench.folder / "webhook.secret").write_text(SECRET)
    smtp, receiver = stack.enter_context(ScriptedSmtp()), stack.enter_context(Receiver(secret))
    for title, (usual, table) in _tables(smtp, receiver).items():
        yield title, {n: _costs(smtp, new_store(), "".join(map(table, range(n)))) for n in (usual, usual * 10)}
    yield "rules", {n: _costs(smtp, new_store(), policy=rules(n)) for n in (30, 300)}
