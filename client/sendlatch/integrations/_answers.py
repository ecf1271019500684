"""What the model is told of a grant, or of an error."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch._wire.steps import TRANSIENT
from sendlatch.errors import Invalid, LimitExceeded, NotFound, SendlatchError, Stale
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction, Mailbox

_MAX_QUOTED_CHARACTERS = 2000
_LEAVE_ALONE = "Do not write to them again, by this or any other address. Only a reviewer can take them off the list."
# Kept as the grant's reason, which is how a later call knows of it.
DECLINED = "The application rejected the call:"


class Answer(NamedTuple):
    #: For the model. It starts with one word in capitals.
    text: str
    grant: Grant | None = None

    @property
    def waiting(self) -> bool:
        """A person has yet to decide."""
        return self.grant is not None and self.grant.state is State.PENDING


def declined(grant: Grant) -> bool:
    return grant.state is State.REVOKED and grant.reason.startswith(DECLINED)


def problem(error: SendlatchError) -> str:
    field, colon, cause = str(error).partition(":")
    if field == "markdown":
        cause = cause.partition(" Give text")[0]  # Advice for a programmer.
    return f"body:{cause}" if colon and field in ("text", "markdown", "html") else str(error)


def answer_errors(call: Callable[[], Answer]) -> Answer:
    """Runs a call, and tells the model of an error in place of raising it."""
    try:
        return call()
    except (Invalid, LimitExceeded, NotFound, Stale) as error:
        return Answer(f"INVALID: this call did nothing. Fix this and call again. {problem(error)}")
    except TRANSIENT:
        return Answer(
            "UNAVAILABLE: the email gate did not answer, and may or may not have this request. Call again later "
            "with exactly the same arguments, which cannot make a second copy. Do not reword the email."
        )
    except SendlatchError as error:
        return Answer(f"ERROR: the email gate is not set up for this, and you cannot fix it. Tell the user: {error}")


def describe(grant: Grant) -> str:
    reason = grant.reason or "none was given"
    link = f" The reviewer can open it at {grant.review_url}" if grant.review_url else ""
    unknown = "UNKNOWN: it may or may not have been sent. Do not send it again; a person will find out."
    on_its_way = (
        "APPROVED: it is on its way with nothing more from you, though a reviewer or a new rule can still stop it. "
        "Do not send it again."
    )
    refused = f"Do not send it again unchanged, unless you have new grounds: then set ask_again. Reason: {reason}"
    words = {
        State.PENDING: "WAITING for a person to review it. It has not been sent or rejected, and will be sent once "
        f"approved, with nothing more from you. Do not ask again or reword it.{link}",
        State.APPROVED: on_its_way,
        State.CONSUMED: "APPROVED: it is being sent now. Do not send it again.",
        State.SENT: "SENT: the mail server accepted it. Do not send it again.",
        State.FAILED: f"FAILED: nobody got it. You may ask again, once the cause is fixed or has passed: {reason}",
        State.REJECTED: f"REJECTED: it was not sent. {refused}",
        State.REVOKED: "WITHDRAWN: it was stopped, and was not sent. Unless you withdrew it yourself, take that as a "
        "no, and do not ask again without new grounds. If a reviewer stopped it, a person must approve a repeat. "
        f"Reason: {reason}",
        State.SUPERSEDED: "UNKNOWN for now: a reviewer's edited version replaced it, and may have been sent. "
        "Do not send it again.",
        State.EXPIRED: "EXPIRED: its time ran out, and it was not sent. If it is still needed, you may ask again.",
    }
    keep_time = ""
    if grant.send_at:
        when = f"{grant.send_at:%Y-%m-%d %H:%M:%S} UTC"
        words[State.PENDING] = (
            f"WAITING for a person to review it. It has not been sent or rejected, and once approved will be sent no "
            f"sooner than {when}, with nothing more from you. Do not ask again or reword it.{link}"
        )
        if grant.send_at > datetime.now(UTC):
            keep_time = f"Unless they want another time, call with `send_at` set to {when}, or it goes on approval. "
        if grant.scheduled:
            words[State.APPROVED] = on_its_way = (
                f"SCHEDULED: it is approved, and has not been sent yet. It goes at {when} with nothing more from you, "
                "unless it is stopped before then. Do not send it again."
            )
    if listed := next((flag.detail for flag in grant.flags if flag.kind == "suppressed"), None):
        words[State.PENDING] = f"WAITING for a person to review it, and not sent. {listed} {_LEAVE_ALONE}{link}"
        words[State.APPROVED] = on_its_way = f"HELD: it was approved, but has not been sent. {listed} {_LEAVE_ALONE}"
    if grant.changes_requested:
        words[State.REJECTED] = (
            "REDRAFT: it was not sent. This is no refusal: the reviewer wants a new version. Rewrite the email by "
            f"their feedback, and call again with the whole of it and with `revises` set to {grant.id}. "
            f"{keep_time}Feedback: {grant.reason}"
        )
    if grant.changes_requested and grant.revised_by:
        words[State.REJECTED] = (
            f"REDRAFTED: it was not sent, and your later email {grant.revised_by} was taken as its redraft. Do not "
            "write another, unless that one was about something else, or you were told that you may ask for it again: "
            f"then call with `revises` set to {grant.id}. Feedback: {grant.reason}"
        )
    if grant.suppressed:
        words[State.REJECTED] = f"REJECTED: it was not sent, to anyone. {reason} {_LEAVE_ALONE}"
        words[State.FAILED] = (
            "FAILED: nobody got it. The mail server has no such user, so that address is now on the suppression list. "
            f"You may ask again without it, or with its spelling put right: {reason}"
        )
    if declined(grant):
        words[State.REVOKED] = f"WITHDRAWN: it was not sent. {refused}"
    if grant.revoked:
        words[State.CONSUMED] = "TOO LATE, perhaps: it was withdrawn while being sent. Do not resend."
    if grant.possibly_sent:
        stopped = (
            f"UNKNOWN: it may already have been sent, and will not be tried again. Do not resend. Reason: {reason}"
        )
        words |= dict.fromkeys((State.FAILED, State.REJECTED, State.REVOKED, State.EXPIRED), stopped)
        words[State.APPROVED] = f"{on_its_way} An earlier copy may already have been sent."
        words[State.PENDING] = (
            "WAITING for a person to review it. It may already have been sent, and they will decide whether to send "
            f"it now. Do not ask again or reword it.{link}"
        )
    return f"{words.get(grant.state, unknown)} (Email {grant.id})"


def other_time(earlier: Grant) -> str:
    return (
        "UNCHANGED: this call did nothing, since the same email was already asked for with another send_at. Its time "
        f"cannot change unless it is withdrawn first. As for that email: {describe(earlier)}"
    )


def edits(asked: EmailAction, sent: EmailAction) -> str:
    lines = []
    for field in changed(asked, sent):
        value = getattr(sent, field)
        items = [value] if isinstance(value, str) or hasattr(value, "DESCRIPTOR") else value
        shown = (addresses.display(i) if isinstance(i, Mailbox) else getattr(i, "filename", str(i)) for i in items)
        lines.append(f"\n{argument(field)} is now: {', '.join(shown)[:_MAX_QUOTED_CHARACTERS] or '(empty)'}")
    return "".join(lines)


def argument(field: str) -> str:
    return "body" if field == "text" else field


def changed(before: EmailAction, after: EmailAction) -> list[str]:
    """The model wrote one body, and the HTML is only its rendering."""
    fields = list(canonical.changed_fields(before, after))
    return [field for field in fields if field != "html" or "text" not in fields]
