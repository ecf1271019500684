"""A grant's email as a file to keep, such as a mail program keeps in its Sent folder."""

from datetime import UTC

from sendlatch import canonical
from sendlatch.adapter.mime import render
from sendlatch.errors import NotFound
from sendlatch.v1 import grant_pb2 as pb

#: Says so in a copy of an email that is not known to have been sent.
STATUS = "X-Sendlatch-Status"


def sent_copy(grant: pb.Grant) -> bytes:
    """The bytes that are given to a mail server, after a Bcc header. The grant must hold its action."""
    if grant.purged:
        raise NotFound(
            f"The content of grant {grant.id} has been removed, so it has no .eml. "
            "Its receipt still says who approved it, and can check a copy that was kept elsewhere."
        )
    action = canonical.verified(grant.action, grant.fingerprint)
    date = grant.date if grant.HasField("date") else grant.create_time
    mime = render(action, grant.message_id, date.ToDatetime(UTC).replace(microsecond=0), grant.marker).mime
    head = [f"{STATUS}: {doubt}\r\n"] if (doubt := doubt_about(grant)) else []
    if action.bcc:
        head.append("Bcc: " + ",\r\n ".join(box.address for box in action.bcc) + "\r\n")
    return "".join(head).encode() + mime


def doubt_about(grant: pb.Grant) -> str | None:
    """What the reader of a copy must know, unless the email was sent."""
    if grant.state == pb.STATE_SENT:
        return None
    state = pb.State.Name(grant.state).removeprefix("STATE_")
    if grant.possibly_sent:
        return f"It may or may not have been sent. The grant is {state}."
    if grant.superseded_by:
        return f"This draft was never sent. A reviewer replaced it with the edit {grant.superseded_by}."
    waits = grant.state in (pb.STATE_PENDING, pb.STATE_APPROVED)
    return f"This draft {'has not been' if waits else 'was never'} sent. The grant is {state}."
