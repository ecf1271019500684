"""Every RPC, with every kind of caller."""

import uuid

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from sendlatch.errors import Forbidden, Invalid, NotFound, Unauthenticated
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.frontends.rpc.handlers import SERVICES
from tests.support import approved, cli, denial, email, eventually, people

CALLERS = [
    *("agent", "adapter", "reviewer"),
    *("other agent", "other adapter"),
    *("far agent", "far adapter", "far reviewer"),
    *("own reviewer", "other reviewer"),
    *("viewer", "own viewer", "other viewer", "far viewer"),
]
# OK; X: forbidden; ?: as if the grant did not exist. The grant is of `agent` in `default`. A caller that is "own" is
# limited to actors that include it, "other" has only other actors, and "far" has only other tenants.
# After the name of an RPC comes the form of its request, where it has several.
TABLE = {
    "Request":                    "OK X  X  | X  X  | X  X  X  | X  X  | X  X  X  X ",
    "Approve":                    "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Approve an edit":            "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Approve a checked edit":     "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Approve a whole action":     "X  X  OK | X  X  | X  X  X  | OK X  | X  X  X  X ",
    "Reject":                     "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Revoke":                     "OK X  OK | ?  X  | ?  X  ?  | OK ?  | X  X  X  X ",
    "Revoke a task":              "OK X  OK | ?  X  | ?  X  ?  | OK ?  | X  X  X  X ",
    "Revoke an actor":            "OK X  OK | ?  X  | ?  X  ?  | OK X  | X  X  X  X ",
    "Consume":                    "X  OK X  | X  ?  | X  ?  X  | X  X  | X  X  X  X ",
    "Report":                     "X  OK X  | X  ?  | X  ?  X  | X  X  | X  X  X  X ",
    "Resolve":                    "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Resolve by a retry":         "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "Get":                        "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "Get the context":            "OK ?  OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List":                       "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List by actor":              "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List by search":             "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List by short id":           "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List by period":             "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "List by approver":           "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "Watch":                      "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "Watch a task":               "OK OK OK | ?  ?  | ?  ?  ?  | OK ?  | OK OK ?  ? ",
    "Batch":                      "X  X  OK | X  X  | X  X  ?  | OK ?  | X  X  X  X ",
    "ListEvents":                 "X  X  OK | X  X  | X  X  ?  | OK ?  | OK OK ?  ? ",
    "ListEvents of the tenant":   "X  X  OK | X  X  | X  X  X  | OK ?  | OK OK ?  X ",
    "GetCheckpoint":              "X  X  OK | X  X  | X  X  X  | X  X  | OK X  X  X ",
    "GetReceipt":                 "X  X  OK | X  X  | X  X  ?  | OK ?  | OK OK ?  ? ",
    "ListHistory":                "X  X  OK | X  X  | X  X  ?  | OK ?  | OK OK ?  ? ",
    "GetEmails":                  "X  X  OK | X  X  | X  X  ?  | OK ?  | OK OK ?  ? ",
    "CreateLoginLink":            "X  X  OK | X  X  | X  X  OK | OK OK | OK OK OK OK",
    "GetRights":                  "OK OK OK | OK OK | OK OK OK | OK OK | OK OK OK OK",
    "AddSuppressions":            "OK X  OK | OK X  | X  X  X  | OK OK | X  X  X  X ",
    "AddSuppressions of a domain": "X X  OK | X  X  | X  X  X  | X  X  | X  X  X  X ",
    "RemoveSuppressions":         "X  X  OK | X  X  | X  X  X  | X  X  | X  X  X  X ",
    "ListSuppressions":           "X  X  OK | X  X  | X  X  X  | X  X  | OK X  X  X ",
    "ListSuppressions of one":    "X  X  OK | X  X  | X  X  X  | OK OK | OK OK OK X ",
}  # fmt: skip
METHODS = {method.name: method for service in SERVICES for method in service.methods}


@pytest.fixture(scope="module")
def gate():
    with LocalGate(web=True, config=people.entries()) as gate:
        gate.tokens |= people.TOKENS | {
            "other adapter": gate.add_token("second-adapter", "adapter", actors=["sec*"]),
            "far agent": gate.add_token("agent", "agent", tenants=["far"]),
            "far adapter": gate.add_token("adapter", "adapter", tenants=["far"], actors=["*"]),
            "far reviewer": gate.add_token("reviewer", "reviewer", tenants=["far", "farther"]),
        }
        yield gate


@pytest.fixture(scope="module")
def channel(gate):
    with grpc.insecure_channel(gate.target) as channel:
        yield channel


def prepared(gate, row):
    """A grant in the state that the call needs, and a request that would succeed."""
    method, action = row.split()[0], email(tenant="default", actor="agent", subject=uuid.uuid4().hex)
    is_approved = method in ("Consume", "Report", "Resolve") or "approver" in row
    grant = approved(gate, action) if is_approved else gate.agent.request(action, context="They asked for it.")
    about, shown = {"grant_id": grant.id}, {"grant_id": grant.id, "fingerprint": grant.fingerprint}
    report = about | {"outcome": "OUTCOME_REFUSED" if "retry" in row else "OUTCOME_UNCERTAIN"}
    if method in ("Report", "Resolve"):
        report["token"] = gate.adapter.call(pb.ConsumeRequest(**shown)).claim.token
    if method == "Resolve":
        gate.adapter.call(pb.ReportRequest(**report))
    edit, task = shown | {"action": email(task=grant.task)}, {"task": grant.task}
    listed = {"tenant": "default", "addresses": ["gone@example.org"]}
    fields = {
        "Request": {"action": email(tenant="default", actor="agent")},
        "Approve": {"shown": shown},
        "Approve an edit": {"edit": edit},
        "Approve a checked edit": {"checked_edit": {"edit": edit}},
        "Approve a whole action": {"whole": {"action": action}},
        "Revoke a task": {"all": task},
        "Revoke an actor": {"all": task | {"actor": "agent"}},
        "Consume": shown,
        "Report": report,
        "Resolve": about | {"claim": 1, "resolution": "RESOLUTION_ARRIVED"},
        "Resolve by a retry": about | {"claim": 1, "resolution": "RESOLUTION_RETRY"},
        "Get the context": about | {"with_context": True},
        "List": {"filter": task},
        "List by actor": {"filter": task | {"actor": "agent"}},
        "List by search": {"search": action.subject},
        "List by short id": {"short_id": grant.id[-8:]},
        "List by period": {"period": {"since": {"seconds": 1}}},
        "List by approver": {"approved_by": "reviewer"},
        "Watch a task": {"filter": task},
        "Batch": {"items": [{"approve": {"shown": shown}}]},
        "ListEvents of the tenant": {"tenant": "default", "page_size": 5000},
        "GetCheckpoint": {"tenant": "default"},
        "ListHistory": {},
        "GetEmails": {"grant_ids": [grant.id]},
        "CreateLoginLink": {},
        "GetRights": {},
        "AddSuppressions": listed,
        "AddSuppressions of a domain": listed | {"addresses": ["gone.example"]},
        "RemoveSuppressions": listed,
        "ListSuppressions": {"tenant": "default"},
        "ListSuppressions of one": {"tenant": "default", "address": "gone@example.org"},
    }.get(row, about)
    return grant, GetMessageClass(METHODS[method].input_type)(**fields)


def result(channel, row, grant, request, token):
    about = METHODS[method := row.split()[0]]
    call = channel.unary_stream(f"/{about.containing_service.full_name}/{method}")
    try:
        data = next(call(request.SerializeToString(), metadata=token and [("authorization", f"Bearer {token}")]))
    except grpc.RpcError as error:
        return {"PERMISSION_DENIED": "X", "NOT_FOUND": "?"}.get(error.code().name, error.code().name)
    response = GetMessageClass(about.output_type).FromString(data)
    if method == "Batch":
        return {0: "OK", pb.ERROR_REASON_FORBIDDEN: "X", pb.ERROR_REASON_NOT_FOUND: "?"}[response.items[0].error.reason]
    if method == "Consume":
        return {0: "OK", pb.DENIAL_REASON_UNKNOWN: "?"}[response.denial.reason]
    if method == "Revoke":
        return "OK" if response.count else "?"
    if row == "Get the context":
        return "OK" if response.grant.context_items else "?"
    return "?" if method in ("List", "Watch", "ListEvents", "ListHistory") and grant.id.encode() not in data else "OK"


def test_the_table_has_every_rpc():
    assert {row.split()[0] for row in TABLE} == METHODS.keys()


# The further forms of a request would double the time that the quick tests spend here.
@pytest.mark.parametrize("row", [pytest.param(row, marks=[pytest.mark.slow] if " " in row else []) for row in TABLE])
def test_each_caller_gets_what_its_role_and_reach_allow(gate, channel, row):
    expected = dict(zip(CALLERS, TABLE[row].replace("|", "").split(), strict=True))
    expected |= dict.fromkeys([None, "wrong"], "UNAUTHENTICATED")
    grant, request = prepared(gate, row)
    before, got = gate.reviewer.get(grant.id).message, {}
    for caller in sorted(expected, key=lambda caller: expected[caller] == "OK"):
        if gate.reviewer.get(grant.id).message != before:
            assert [*got.values()][-1] == "OK", got
            grant, request = prepared(gate, row)
            before = gate.reviewer.get(grant.id).message
        got[caller] = result(channel, row, grant, request, gate.tokens.get(caller, caller))
    assert got == expected


def test_a_strangers_grant_reads_exactly_like_a_missing_one(gate):
    grant, missing, messages = approved(gate), "g" + "0" * 45, set()
    for grant_id in (grant.id, missing):
        with pytest.raises(NotFound) as caught:
            gate.client(gate.tokens["other agent"]).get(grant_id)
        messages.add(str(caught.value).replace(grant_id, ""))
    assert len(messages) == 1
    assert denial(gate.client(gate.tokens["far adapter"]), grant, email()) == "UNKNOWN"


def test_wide_calls_stay_within_reach(gate):
    grant, other, far = (
        approved(gate),
        gate.client(gate.tokens["other agent"]),
        gate.client(gate.tokens["far reviewer"]),
    )
    own = other.request(email())
    assert next(other.watch()).id == own.id
    assert other.revoke_all(tenant="default").revoked == 1 and far.revoke_all(actor="agent").revoked == 0
    with pytest.raises(Forbidden):
        far.approve_action(email(tenant="default", actor="agent"))
    with pytest.raises(Invalid, match="name one"):
        far.approve_action(email(actor="agent"))
    pending = gate.agent.request(email())
    with pytest.raises(Invalid, match="another actor"):
        gate.reviewer.approve(pending.id, pending.fingerprint, edited=email(actor="second"))
    assert gate.agent.get(grant.id).state.name == "APPROVED"


def test_tokens_overlap_for_rotation_and_a_removed_one_stops_at_once(gate):
    old, new = (gate.client(gate.add_token("rotating", "agent", "adapter")) for _ in range(2))
    grant = old.request(email())
    watch = old.watch()
    assert new.get(grant.id).id == next(watch).id
    first = cli("token", "list", "--config", gate.config).splitlines()[-1].split()[-2]
    reloads = gate.log.count("principals reloaded")
    cli("token", "remove", "rotating", first, "--config", gate.config)
    eventually(lambda: gate.log.count("principals reloaded") > reloads)
    new.revoke(grant.id)
    for call in (lambda: old.get(grant.id), lambda: next(watch)):
        with pytest.raises(Unauthenticated):
            call()
