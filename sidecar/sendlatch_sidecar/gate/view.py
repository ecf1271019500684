"""A stored record as the Grant that callers see. Claim tokens never leave the record."""

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.states import (
    APPROVED,
    EXPIRED,
    FAILED,
    PENDING,
    REJECTED,
    claim_number,
    date,
    marker,
    possibly_sent,
    sent_at,
)


def span_of(duration: Duration) -> int:
    return duration.seconds * SECOND + duration.nanos // 1000


def set_time(stamp: Timestamp | Duration, time: int) -> None:
    if time:
        stamp.seconds, stamp.nanos = time // SECOND, time % SECOND * 1000


def view(record: Record, public_url: str) -> Grant:
    grant = Grant(
        id=record.id,
        state=record.state,
        fingerprint=record.fingerprint,
        tenant=record.tenant,
        actor=record.actor,
        task=record.task,
        send=record.send,
        note=record.note,
        summary=record.summary,
        flags=record.flags[:],  # A slice is much faster to go through than the field.
        quorum=record.quorum,
        superseded_by=record.superseded_by,
        supersedes=record.supersedes,
        reason=record.held if record.held and record.state in (PENDING, APPROVED, EXPIRED) else record.reason,
        claim=claim_number(record),
        possibly_sent=possibly_sent(record),
        revoked=record.revoked,
        rule=record.rule,
        policy=record.policy,
        message_id=record.message_id,
        marker=marker(record),
        provider_id=record.provider_id,
        review_url=review_url(public_url, record.id),
        purged=record.purged,
        mailbox=record.mailbox,
        changes_requested=record.changes_requested,
        revises=record.revises,
        revised_by=record.revised_by,
        context_count=record.context_count,
        suppressed=bool(record.suppressed_by) and record.state in (REJECTED, FAILED),
    )
    for vote in record.votes[:]:
        set_time(grant.approvals.add(reviewer=vote.reviewer, display_name=vote.display_name).time, vote.at)
    set_time(grant.create_time, record.created_at)
    set_time(grant.update_time, record.changed_at)
    set_time(grant.expire_time, record.expires_at)
    if record.not_before or record.undo or record.send_at:
        set_time(grant.not_before, record.not_before)
        set_time(grant.undo, record.undo)
        set_time(grant.send_at, record.send_at)
    if record.attempts:
        grant.date.seconds = date(record) // SECOND
        set_time(grant.sent_time, sent_at(record))
    return grant


def review_url(public_url: str, grant_id: str) -> str:
    return public_url and f"{public_url}/grants/{grant_id}"
