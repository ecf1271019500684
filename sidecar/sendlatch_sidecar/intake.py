"""Turns a requested email into a draft: all the work that grows with its size, done before any lock."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch.errors import Forbidden, LimitExceeded, NotConfigured, quoted
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.gate_pb2 import RequestRequest
from sendlatch.v1.grant_pb2 import Flag, Summary
from sendlatch_sidecar.config import Config, Tenant
from sendlatch_sidecar.core import content, flags, history, validation
from sendlatch_sidecar.core.commands import Draft
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.policy import Policy
from sendlatch_sidecar.store.interface import Store

_NOTE_CHARACTERS = 4000
# About what a grant's rows, indexes and events take besides its email.
_OVERHEAD = 2048


class Screened(NamedTuple):
    chunks: list[bytes]
    size: int
    flags: list[Flag]
    marks: list[str]


def screen(action: EmailAction, config: Config, earlier: Callable[[list[str]], Iterable[str]]) -> Screened:
    """Validates, encodes and flags. `earlier` says which of some marks have been left before."""
    validation.validate(action, config.limits)
    chunks = canonical.chunks(action)
    size = sum(map(len, chunks))
    if size > config.limits.action_bytes:
        raise LimitExceeded(
            f"The email has {size} bytes, and may have {config.limits.action_bytes:d} (limits.action_bytes)."
        )
    # Tenant, task, actor and tool come first in the encoding. What follows is what a recipient gets.
    origin = EmailAction(tenant=action.tenant, task=action.task, actor=action.actor, tool=action.tool)
    likeness = canonical.digest(chunks[len(canonical.chunks(origin)) :])
    own = _own_domains(config.tenant(action.tenant))
    marks = history.marks(flags.outsiders(action, own), likeness)
    return Screened(chunks, size, flags.flags(action, own, history.History(frozenset(earlier(marks))), likeness), marks)


def prepare(
    request: RequestRequest, config: Config, policy: Policy, store: Store
) -> tuple[Draft, dict[str, memoryview]]:
    """The draft, and the blobs that must be stored before it."""
    action = request.action
    validation.one_line("key", request.key, 512)
    if len(request.note) > _NOTE_CHARACTERS:
        raise LimitExceeded(f"note: may have {_NOTE_CHARACTERS} characters.")
    screened = screen(action, config, lambda marks: store.entries(action.tenant, marks))
    if request.send:
        _need_mailer(config.tenant(action.tenant), action)

    grant_id = new_grant_id()
    recipients = addresses.recipients(action)
    record = Record(
        id=grant_id,
        fingerprint=canonical.digest(screened.chunks),
        tenant=action.tenant,
        actor=action.actor,
        task=action.task,
        send=request.send,
        note=request.note,
        flags=screened.flags,
        marks=screened.marks,
        # Derived, so that recipients do not learn the grant's id.
        message_id=f"<{hashlib.sha256(grant_id.encode()).hexdigest()[:32]}@{addresses.domain_of(action.sender.address)}>",
        summary=Summary(
            sender=action.sender.address,
            recipients=recipients[:3],
            recipient_count=len(recipients),
            subject=action.subject[:200],
            attachment_count=len(action.attachments),
            size=screened.size,
        ),
    )
    people = (action.sender, *action.to, *action.cc, *action.bcc)
    words = [grant_id, record.fingerprint, action.task, action.actor, action.subject]
    words += [f"{box.name} {box.address}" for box in people] + [file.filename for file in action.attachments]
    pieces, blobs = content.split(screened.chunks)
    stored, search = pieces.SerializeToString(), "\n".join(words).casefold()
    missing = store.missing_blobs(action.tenant, blobs) if blobs else ()
    new_bytes = _OVERHEAD + len(stored) + len(search) + record.ByteSize() + sum(len(blobs[name]) for name in missing)
    verdict = policy.verdict(action, (flag.kind for flag in screened.flags))
    tool = (action.tool.name, action.tool.version)
    return Draft(
        record, verdict, stored, search, new_bytes, request.key, request.merge, not blobs, tool * any(tool)
    ), blobs


def new_grant_id() -> str:
    """The time, so that ids sort by age and new rows go to the end of an index, then 128 random bits."""
    return f"g{time.time_ns() // 1000:013x}{os.urandom(16).hex()}"


def _own_domains(tenant: Tenant) -> list[str]:
    """Never taken from the email, or an agent could make any recipient look internal by choosing its sender."""
    senders = tenant.mail.senders if tenant.mail else []
    return tenant.domains or [sender[2:] for sender in senders if sender.startswith("*@")]


def _need_mailer(tenant: Tenant, action: EmailAction) -> None:
    if tenant.mail is None:
        raise NotConfigured(
            f"Tenant {action.tenant} has no mailer, so send=True cannot work. "
            f"Add [tenants.{action.tenant}.mail] to the configuration, or serve with --mail."
        )
    if not tenant.mail.allows(action.sender.address):
        raise Forbidden(
            f"sender: the mailer may not send as {quoted(action.sender.address)}, "
            f"only as {', '.join(tenant.mail.allowed_senders)}."
        )
