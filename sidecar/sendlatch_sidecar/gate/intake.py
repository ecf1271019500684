"""Turns a requested email into a draft: all the work that grows with its size, done before any lock."""

import hashlib
from collections.abc import Sequence
from functools import partial

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch.errors import Invalid, LimitExceeded
from sendlatch.v1.gate_pb2 import RequestRequest
from sendlatch.v1.grant_pb2 import Context, Summary
from sendlatch_sidecar.config.schema import Config
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.commands import Draft
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.schedule import LIMITS
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.unit import plausible
from sendlatch_sidecar.gate import content, searching
from sendlatch_sidecar.gate.ids import new_grant_id
from sendlatch_sidecar.gate.routing import mailbox_for
from sendlatch_sidecar.policy.strictest import Policies
from sendlatch_sidecar.screening import flags, search, validation
from sendlatch_sidecar.screening.screen import Screened, screen
from sendlatch_sidecar.store.interface import Store, max_saved_blob_bytes, word_index

_MAX_NOTE_CHARACTERS = 4000
_MAX_CONTEXT_ITEMS = 50
# About what a grant's rows, indexes and events take besides its email.
_OVERHEAD = 2048
# About what a word takes with its terms and their index.
_BYTES_AN_INDEXED_CHARACTER = 8


def prepare(
    request: RequestRequest, config: Config, policy: Policies, store: Store, carried: Sequence[Context] = ()
) -> Draft:
    """Blocks, to screen the email and to read the tenant's history. `carried` is an earlier version's context."""
    action, tenant = request.action, config.tenant(request.action.tenant)
    validation.one_line("key", request.key, 512)
    if len(request.note) > _MAX_NOTE_CHARACTERS:
        raise LimitExceeded(f"note: may have {_MAX_NOTE_CHARACTERS} characters.")
    screened = screen(
        action, config.limits, tenant.own_domains, partial(store.entries, action.tenant), tenant.allow_headers
    )
    mailbox = mailbox_for(tenant, action, screened.size) if request.send else ""
    if request.review:
        screened = screened._replace(flags=flags.as_asked_again(screened.flags))

    record = _record(request, screened)
    record.mailbox = mailbox
    if request.context:
        _check_context(request.context, screened.size, config.limits.action_bytes)
    if context := request.context or carried:
        record.context_count, record.context_size = len(context), content.context_size(context)
    pieces, blobs = content.split(screened.chunks, context)
    stored, fields = pieces.SerializeToString(), searching.fields(record, action)
    words = search.words(fields, screened.reading.searchable) if word_index(store) else None
    searchable = len(fields) + _BYTES_AN_INDEXED_CHARACTER * len(words or "")
    missing = store.missing_blobs(action.tenant, blobs) if blobs else ()
    verdict = copy_verdict = policy.verdict(action, (flag.kind for flag in screened.flags), screened.reading)
    copy_flags = flags.as_copy(screened.flags)
    if policy.reads_flags:
        copy_verdict = policy.verdict(action, (flag.kind for flag in copy_flags), screened.reading)
    if request.review:
        verdict, copy_verdict = verdict._replace(allowed_by=()), copy_verdict._replace(allowed_by=())
    return Draft(
        record=record,
        verdict=verdict,
        digest_as_seen=screened.digest_as_seen,
        as_copy=(copy_flags, copy_verdict),
        content=stored,
        search=fields,
        words=words,
        blobs=blobs,
        blobs_first=sum(map(len, blobs.values())) > max_saved_blob_bytes(store),
        new_bytes=_OVERHEAD + len(stored) + searchable + record.ByteSize() + sum(len(blobs[name]) for name in missing),
        recipients=suppression.names_for(addresses.recipients(action)),
        key=request.key,
        merge=request.merge,
        review=request.review,
        retry=request.retry,
        tool=(action.tool.name, action.tool.version) if action.tool.name or action.tool.version else None,
    )


def _check_context(context: Sequence[Context], email_bytes: int, max_bytes: int) -> None:
    if len(context) > _MAX_CONTEXT_ITEMS:
        raise LimitExceeded(f"context: may have {_MAX_CONTEXT_ITEMS} items.")
    if not all(item.WhichOneof("kind") for item in context):
        raise Invalid("context: each item is either text or an email.")
    if (size := email_bytes + content.context_size(context)) > max_bytes:
        raise LimitExceeded(
            f"The email and its context have {size} bytes, and may have {max_bytes:d} (limits.action_bytes)."
        )


def _record(request: RequestRequest, screened: Screened) -> Record:
    action, grant_id = request.action, new_grant_id()
    recipients = addresses.recipients(action)
    # Derived, so that recipients do not learn the grant's id.
    marker = f"<{hashlib.sha256(grant_id.encode()).hexdigest()[:32]}@{addresses.domain_of(action.sender.address)}>"
    return Record(
        id=grant_id,
        fingerprint=canonical.digest(screened.chunks),
        tenant=action.tenant,
        actor=action.actor,
        task=action.task,
        send=request.send,
        send_at=_send_at(request),
        note=request.note,
        revises=request.revises,
        flags=screened.flags,
        marks=screened.marks,
        people=people_of(recipients),
        message_id=action.message_id or marker,
        marker=marker if action.message_id else "",
        summary=Summary(
            sender=action.sender.address,
            recipients=recipients[:3],
            recipient_count=len(recipients),
            subject=action.subject[:200],
            attachment_count=len(action.attachments),
            size=screened.size,
        ),
    )


def _send_at(request: RequestRequest) -> int:
    """The rules hold it to the store's clock. This refuses what no clock could accept, such as 1970."""
    if not request.HasField("send_at"):
        return 0
    seconds, nanos = request.send_at.seconds, request.send_at.nanos
    if not (0 <= nanos < 10**9 and (send_at := plausible(seconds * SECOND + (nanos + 999) // 1000))):
        raise Invalid(f"send_at: {seconds} seconds and {nanos} nanoseconds from 1970 cannot be used. {LIMITS}")
    return send_at
