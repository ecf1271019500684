"""Every RPC, with every kind of caller."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from sendlatch.errors import Forbidden, Invalid, NotFound, Unauthenticated
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from sendlatch_sidecar.frontends.rpc.handlers import SERVICES
from tests.support import approved, cli, denial, email, eventually

CALLERS = ["agent", "adapter", "reviewer", "other agent", "other adapter", "far agent", "far adapter", "far reviewer"]
# OK; X: forbidden; ?: as if the grant did not exist. "other" is another actor's, and "far" another tenant's.
TABLE = {
    "Request": "OK X X X X X X X",
    "Approve": "X X OK X X X X ?",
    "Reject": "X X OK X X X X ?",
    "Revoke": "OK X OK ? X ? X ?",
    "Consume": "X OK X X ? X ? X",
    "Report": "X OK X X ? X ? X",
    "Resolve": "X X OK X X X X ?",
    "Get": "OK OK OK ? ? ? ? ?",
    "List": "OK OK OK ? ? ? ? ?",
    "Watch": "OK OK OK ? ? ? ? ?",
    "Batch": "X X OK X X X X ?",
    "ListEvents": "X X OK X X X X ?",
    "GetCheckpoint": "X X OK X X X X X",
    "GetReceipt": "X X OK X X X X ?",
    "ListHistory": "X X OK X X X X ?",
    "GetEmails": "X X OK X X X X ?",
    "CreateLoginLink": "X X OK X X X X OK",
    "AddSuppressions": "OK X OK OK X X X X",
    "RemoveSuppressions": "X X OK X X X X X",
    "ListSuppressions": "X X OK X X X X X",
    "GetRights": "OK OK OK OK OK OK OK OK",
}
METHODS = {method.name: method for service in SERVICES for method in service.methods}


@pytest.fixture(scope="module")
def gate():
    with LocalGate(web=True) as gate:
        gate.tokens |= {
            "other agent": gate.add_token("second", "agent"),
            "other adapter": gate.add_token("second-adapter", "adapter", actors=["sec*"]),
            "far agent": gate.add_token("agent", "agent", tenants=["far"]),
            "far adapter": gate.add_token("adapter", "adapter", tenants=["far"], actors=["*"]),
            "far reviewer": gate.add_token("reviewer", "reviewer", tenants=["far", "farther"]),
        }
        yield gate


def prepared(gate, method):
    """A grant in the state that the call needs, and a request that would succeed."""
    grant = approved(gate) if method in ("Consume", "Report", "Resolve") else gate.agent.request(email())
    about, shown = {"grant_id": grant.id}, {"grant_id": grant.id, "fingerprint": grant.fingerprint}
    report = about | {"outcome": "OUTCOME_UNCERTAIN"}
    if method in ("Report", "Resolve"):
        report["token"] = gate.adapter.call(pb.ConsumeRequest(**shown)).claim.token
    if method == "Resolve":
        gate.adapter.call(pb.ReportRequest(**report))
    fields = {
        "Request": {"action": email(tenant="default", actor="agent")},
        "Approve": {"shown": shown},
        "Consume": shown,
        "Report": report,
        "Resolve": about | {"claim": 1, "resolution": "RESOLUTION_ARRIVED"},
        "List": {"filter": {"task": grant.task}},
        "Batch": {"items": [{"approve": {"shown": shown}}]},
        "GetCheckpoint": {"tenant": "default"},
        "ListHistory": {},
        "GetEmails": {"grant_ids": [grant.id]},
        "CreateLoginLink": {},
        "AddSuppressions": {"tenant": "default", "addresses": ["gone@example.org"]},
        "RemoveSuppressions": {"tenant": "default", "addresses": ["gone@example.org"]},
        "ListSuppressions": {"tenant": "default"},
        "GetRights": {},
    }.get(method, about)
    return grant, GetMessageClass(METHODS[method].input_type)(**fields)


def result(gate, method, request, token):
    about = METHODS[method]
    with grpc.insecure_channel(gate.target) as channel:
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
    return "?" if method in ("List", "ListHistory") and not response.grants else "OK"


@pytest.mark.parametrize("method", METHODS)
def test_each_caller_gets_what_its_role_and_reach_allow(gate, method):
    expected = dict(zip(CALLERS, TABLE[method].split(), strict=True)) | dict.fromkeys(
        [None, "wrong"], "UNAUTHENTICATED"
    )
    for caller, wanted in expected.items():
        grant, request = prepared(gate, method)
        before = gate.reviewer.get(grant.id).message
        assert result(gate, method, request, gate.tokens.get(caller, caller)) == wanted, caller
        assert wanted == "OK" or gate.reviewer.get(grant.id).message == before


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
