"""Everything that could grow with what a store holds."""

from functools import partial

from sendlatch import State
from sendlatch.v1 import audit_pb2
from tests.bench import seed
from tests.bench.lives import email
from tests.bench.probes import milliseconds, signed_in
from tests.bench.servers import sidecar
from tests.bench.wide.configurations import rules
from tests.bench.wide.crowds import cap
from tests.bench.wide.meter import Meter
from tests.support import approved, eventually

#: For the words that seed.py plants.
SEARCHES = {
    "common": {"search": "all green this week"},
    "rare": {"search": "order77x"},
    "miss": {"search": "no such words"},
    "short": {"search": "g"},
    "address": {"search": "Bot <user77@customer.example>"},
    "old": {"search": "earliest"},
    "never_together": {"search": "parity0 parity1"},
    "state": {"search": "green", "states": ["sent"]},
    "rare_state": {"search": "green", "states": ["failed"]},
    "actor": {"search": "green", "actor": "newcomer"},
}
#: The first and the last have only the ten oldest grants, and the second has all the others.
_REACHES = ("early-*", "agent-*", "*-bird")
_PAGES = {
    "inbox": "/",
    "sent": "/?view=sent",
    "not sent": "/?view=unsent",
    "search": "/?q=green",
    "search for a short id": "/?q=abcdef12",
    "find by approver": "/find?approved_by=nobody",
    "changes": "/revision",
    "statistics": "/stats",
}


def _reads(gate):
    grant, list_ = approved(gate, email()), partial(gate.reviewer.list, limit=100)
    return {
        "list": list_,
        "list_task": lambda: list_(task="task-0")[99],
        "list_actor": partial(list_, actor="newcomer"),
        **{f"search_{name}": partial(list_, **asked) for name, asked in SEARCHES.items()},
        "history": partial(gate.reviewer.call, audit_pb2.ListEventsRequest(grant_id=grant.id)),
        "receipt": partial(gate.reviewer.call, audit_pb2.GetReceiptRequest(grant_id=grant.id)),
    }


def reads(gate):
    return {f"{name}_ms": milliseconds(read) for name, read in _reads(gate).items()}


def _calls(meter):
    reviewer = meter.gate.reviewer
    meter("first checkpoint", reviewer.call, audit_pb2.GetCheckpointRequest())
    for name, read in _reads(meter.gate).items():
        meter(name.replace("_", " "), read)
    meter("list by short id", reviewer.list, short_id="abcdef12")
    meter("list since yesterday", reviewer.list, since="1d", limit=100)
    meter("list until last week", reviewer.list, until="7d", limit=100)
    meter("list by approver", reviewer.list, approved_by="nobody", limit=100)
    meter("suppress", reviewer.suppress, "somebody@customer.example")
    for name, address in _PAGES.items():
        meter.page(name, address)


def _limited(meter, pattern, token):
    with signed_in(meter.gate, token) as http:
        for name in ("inbox", "sent", "search", "changes"):
            meter.page(f"{name}, for {pattern}", _PAGES[name], http)
    meter.command(f"audit list, for {pattern}", "audit", "list", role=token)


def _new_cap(meter):
    gate = meter.gate
    (gate.folder / "policy.toml").write_text(cap(10))
    for name in ("first under a new cap", "next under that cap"):
        meter(name, eventually, lambda: gate.agent.request(email(to=seed.REGULAR)).state is State.REJECTED)


def _commands(meter, folder, url):
    gate = meter.gate
    (candidate := folder / "candidate.toml").write_text(rules(3) + cap(10))
    files, export = ("--config", gate.config), gate.folder / "export"
    meter.command("stats", "stats")
    meter.command("stats --since 1d", "stats", "--since", "1d")
    meter.command("policy replay", "policy", "replay", candidate)
    meter.command("list --csv", "list", "--csv", "--since", "30d")
    meter.command("audit export", "audit", "export", "-o", export)
    meter.command("audit verify", "audit", "verify", export, "--key", gate.folder / "signing.pub")
    meter.command("erase, one email", "erase", "user77@customer.example", "--yes", "--store", url, *files)
    meter.command("erase, a tenth of all", "erase", seed.REGULAR, "--yes", "--store", url, *files)


def measure(bench, stack, new_store):
    found = {}
    for size in (3000, 30_000):
        url = new_store() or f"sqlite:{bench.folder}/{size}.db"
        with sidecar(store=url, web=True) as gate:
            tokens = {one: gate.add_token(f"lead-{n}", "reviewer", actors=[one]) for n, one in enumerate(_REACHES)}
            seed.fill(gate, url, size, varied=True)
            with Meter(gate) as meter:
                _calls(meter)
                for pattern, token in tokens.items():
                    _limited(meter, pattern, token)
                _new_cap(meter)
                _commands(meter, bench.folder, url)
                found[size] = meter.take()
    yield "stored grants", found
