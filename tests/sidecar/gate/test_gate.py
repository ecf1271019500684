"""The basic gate, over real gRPC."""

import copy
import os
import pickle
import signal
from contextlib import suppress

import grpc
import pytest

from sendlatch import Attachment, Client, Denied, DispatchableAction, EmailAction, State, fingerprint
from sendlatch.adapter import EmailAdapter, open_transport
from sendlatch.errors import Invalid, LimitExceeded, UnknownField
from sendlatch.testing import LocalGate
from sendlatch.v1 import gate_pb2 as pb
from tests.support import approved, batch, denial, email, events, forked, state

FUTURE = b"\x9a\x06\x01x"


def full_email():
    return email(
        tool=("send_email", "1"),
        to="Team <team@acme.example>",
        cc="C <c@x.example>",
        bcc="D <d@x.example>",
        reply_to="R <r@x.example>",
        html="<p>Hi</p>",
        attachments=Attachment(filename="a.txt", content=b"a", content_id="a"),
        in_reply_to="1@x",
        references="1@x",
        headers={"List-Id": "<l.x>"},
        message_id="2@x",
        shown_to="E <e@x.example>",
        shown_cc="F <f@x.example>",
        dropped_headers={"Sender": "g@x.example"},
    )


def leaves(descriptor):
    for field in descriptor.fields:
        yield from (
            ([field.name, *rest] for rest in leaves(field.message_type)) if field.message_type else [[field.name]]
        )


def inner(action, name):
    part = getattr(action, name)
    return part if hasattr(part, "DESCRIPTOR") else part[0]


def raw(gate, role, method, data):
    with grpc.insecure_channel(gate.target) as channel:
        call = channel.unary_unary(f"/sendlatch.v1.GateService/{method}")
        return call(data, metadata=[("authorization", f"Bearer {gate.tokens[role]}")])


def test_the_approved_action_is_allowed_once(gate):
    action = email()
    grant = gate.agent.request(action)
    assert (grant.action.tenant, grant.action.actor, grant.fingerprint) == (
        "default",
        "agent",
        fingerprint(grant.action),
    )
    assert denial(gate.adapter, grant, action) == "PENDING"
    gate.reviewer.approve(grant.id, fingerprint=grant.fingerprint)
    assert gate.adapter.consume(grant.id, action).action == grant.action
    assert denial(gate.adapter, grant, action) == "USED"


def test_another_spelling_on_the_wire_is_the_same_email(gate):
    grant = approved(gate)
    pieces = [EmailAction(**{f.name: value}) for f, value in grant.action.ListFields()] + [EmailAction(tool={})]
    wire = b"".join(pb.ConsumeRequest(grant_id=grant.id, action=piece).SerializeToString() for piece in pieces[::-1])
    claim = pb.ConsumeResponse.FromString(raw(gate, "adapter", "Consume", wire)).claim
    assert (claim.fingerprint, claim.canonical) == (grant.fingerprint, grant.action.SerializeToString())


@pytest.mark.parametrize("path", list(leaves(EmailAction.DESCRIPTOR)), ids=".".join)
def test_a_change_to_any_field_is_denied_by_name_and_spends_nothing(gate, path):
    grant = approved(gate, full_email())
    candidate = copy.deepcopy(grant.action)
    part = inner(candidate, path[0]) if len(path) > 1 else candidate
    value = getattr(part, path[-1])
    if isinstance(value, str | bytes | bool):
        setattr(part, path[-1], {str: "other", bytes: b"other", bool: True}[type(value)])
    else:
        value.append("<2@x>")
    with pytest.raises(Denied) as caught:
        gate.adapter.consume(grant.id, candidate)
    assert (caught.value.reason.name, caught.value.changed_fields) == ("CHANGED", (path[0],))
    assert events(gate.reviewer, grant.id)[-1]["changed"] == [path[0]]
    assert gate.adapter.consume(grant.id, grant.action).fingerprint == grant.fingerprint


def test_an_added_bcc_or_another_fingerprint_is_changed(gate):
    grant = approved(gate)
    assert denial(gate.adapter, grant, email(task=grant.task, bcc="x@evil.example")) == "CHANGED"
    assert denial(gate.adapter, grant, "0" * 64) == "CHANGED"


@pytest.mark.parametrize("where", ["", *(f.name for f in EmailAction.DESCRIPTOR.fields if f.message_type)])
def test_an_undeclared_field_at_any_depth_is_denied(gate, where):
    action = full_email()
    grant = approved(gate, action)
    (inner(action, where) if where else action).MergeFromString(FUTURE)
    assert denial(gate.adapter, grant, action) == "SCHEMA"
    with pytest.raises(UnknownField):
        gate.agent.request(action)


@pytest.mark.parametrize("grant_id", ["", "nope", "g" + "0" * 45, "\0'%", "g" * 10_000])
def test_a_grant_that_was_never_issued_is_unknown(gate, grant_id):
    with pytest.raises(Denied, match="UNKNOWN"):
        gate.adapter.consume(grant_id, email())


@pytest.mark.parametrize(
    "action", [b"\x50\x05", b"\x52\x01\xff", b"\x52\x7f"], ids=["a number", "not UTF-8", "cut short"]
)
def test_a_malformed_subject_on_the_wire_is_refused(gate, action):
    valid = email()
    wire = pb.RequestRequest(action=valid).SerializeToString() + b"\x0a" + bytes([len(action)]) + action
    with pytest.raises(grpc.RpcError) as caught:
        raw(gate, "agent", "Request", wire)
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert gate.agent.list(task=valid.task) == []


def test_a_dispatchable_cannot_be_changed_copied_made_or_sent_twice(gate, smtp):
    action = email()
    dispatchable = gate.adapter.consume(approved(gate, action).id, action)
    action.subject = dispatchable.action.subject = dispatchable.to[0].address = "changed"
    with pytest.raises(AttributeError):
        dispatchable.subject = "changed"
    for forge in (copy.copy, copy.deepcopy, pickle.dumps, DispatchableAction):
        with pytest.raises(TypeError):
            forge(dispatchable)
    transport = open_transport(smtp.url)
    transport.send(dispatchable)
    for again in (dispatchable, action):
        with pytest.raises(Invalid):
            transport.send(again)
    transport.close()
    assert [(mail.message["Subject"], mail.recipients) for mail in smtp.received] == [("Week 1", ["team@acme.example"])]


def test_what_was_reported_unsent_cannot_be_sent_after_all(gate, smtp):
    grant = approved(gate)
    dispatchable = gate.adapter.consume(grant.id, grant.action)
    gate.adapter.report(dispatchable, "not_sent")
    with pytest.raises(Invalid, match="reported already"):
        open_transport(smtp.url).send(dispatchable)


def race(target, token, grants, start, results):
    won = []
    with Client(target, token) as client:
        for grant_id, shown in grants:
            start.wait(60)  # For each grant, or one process could lead all the way.
            with suppress(Denied):
                won.append(client.consume(grant_id, shown).grant_id)
    results.put(won)


@pytest.mark.slow
def test_eight_processes_racing_for_200_grants_get_one_claim_each(store_url):
    with LocalGate(store=store_url) as gate:
        made = batch(gate.reviewer, "approve", [{"whole": {"action": email(actor="agent")}} for _ in range(200)])
        grants = [(one.grant.id, one.grant.fingerprint) for one in made]
        context = forked.context()
        start, results = context.Barrier(8), context.Queue()
        for _ in range(8):
            context.Process(target=race, args=(gate.target, gate.tokens["adapter"], grants, start, results)).start()
        won = [results.get(timeout=120) for _ in range(8)]
    assert sorted(grant_id for some in won for grant_id in some) == sorted(grant_id for grant_id, _ in grants)
    assert sum(map(bool, won)) > 1


def test_a_grant_consumed_before_kill_9_is_used_after_it(store_url):
    with LocalGate(store=store_url) as gate:
        grant = approved(gate)
        gate.adapter.consume(grant.id, grant.action)
        gate.stop(signal.SIGKILL)
        gate.start()
        assert denial(gate.adapter, grant) == "USED"
        assert [event["kind"] for event in events(gate.reviewer)] == ["requested", "approved", "consumed", "denied"]


@pytest.mark.slow
def test_a_25_mb_attachment_arrives_intact(store_url, smtp):
    content = os.urandom(25_000_000)
    with LocalGate(store=store_url) as gate, EmailAdapter(gate.adapter, smtp.url) as adapter:
        grant = approved(gate, email(attachments=Attachment(filename="big.bin", content=content)))
        assert gate.reviewer.get(grant.id).action.attachments[0].content == content
        assert adapter.send(grant.id, grant.action).state is State.SENT
    assert next(smtp.received[0].message.iter_attachments()).get_content() == content


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        (lambda: {"text": "x" * (40 * 2**20 + 1)}, "action_bytes"),
        (lambda: {"text": "x" * 50 * 2**20}, "action_bytes"),
        (lambda: {"to": [f"r{n}@x.example" for n in range(1001)]}, "recipients"),
        (lambda: {"attachments": [Attachment(filename="a")] * 101}, "attachments"),
    ],
)
def test_past_a_limit_the_refusal_names_it(gate, fields, limit):
    action = email(**fields())
    with pytest.raises(LimitExceeded, match=f"limits.{limit}"):
        gate.agent.request(action)
    assert gate.agent.list(task=action.task) == []


def test_an_actor_may_have_only_so_many_pending():
    with LocalGate(config="[limits]\npending = 2") as gate:
        first, _ = gate.agent.request(email()), gate.agent.request(email())
        with pytest.raises(LimitExceeded, match=r"limits\.pending"):
            gate.agent.request(email())
        assert gate.agent.request(first.action).duplicate
        gate.reviewer.reject(first.id)
        assert state(gate, gate.agent.request(email())) == "PENDING"


def test_a_batch_gives_each_item_its_own_result(gate):
    one, other = approved(gate), approved(gate)
    consumes = [{"consume": {"grant_id": grant.id, "action": grant.action}} for grant in (one, one, other)]
    items = gate.adapter.call(pb.BatchRequest(items=[*consumes, {"reject": {"grant_id": one.id}}, {}])).items
    assert [item.consume.WhichOneof("result") for item in items[:3]] == ["claim", "denial", "claim"]
    assert [item.error.reason for item in items[3:]] == [pb.ERROR_REASON_FORBIDDEN, pb.ERROR_REASON_INVALID]
    with pytest.raises(LimitExceeded, match="batch_items"):
        gate.adapter.call(pb.BatchRequest(items=[{}] * 1001))


def test_logs_hold_no_body_address_or_token(gate):
    action = email(subject="Confidential", text="Confidential", to="confidential@x.example")
    grant = approved(gate, action, note="Confidential")
    denial(gate.adapter, grant, email(text="Confidential too"))
    gate.reviewer.revoke(grant.id, "Confidential")
    with pytest.raises(Invalid):
        gate.agent.request(email(to="confidential%x@x.example"))
    assert grant.id in gate.log
    assert not [word for word in ("onfidential", *gate.tokens.values()) if word in gate.log]
