"""Words for a grant and its email, shared by the page and the terminal. Callers escape what they get."""

import hashlib
from collections.abc import Iterator
from typing import Any

from sendlatch._message.addresses import display, domain_of
from sendlatch._message.headers import dropped_names
from sendlatch.grant import name_shown
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Mailbox
from sendlatch.v1.grant_pb2 import Flag, Grant, Level
from sendlatch_sidecar.core import states, suppression
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND
from sendlatch_sidecar.review.danger import POSSIBLY_SENT, is_suppressed
from sendlatch_sidecar.screening.domains import readable

PEOPLE = {"sender": "From", "to": "To", "cc": "Cc", "bcc": "Bcc", "reply_to": "Reply-To"}
_SHOWN = {"shown_to": "To, no copy", "shown_cc": "Cc, no copy"}
_LABELS = PEOPLE | _SHOWN | {"html": "HTML", "message_id": "Message-ID"}


def label(field: str) -> str:
    return _LABELS.get(field) or field.replace("_", " ").capitalize()


def people(action: EmailAction, field: str) -> list[Mailbox]:
    return [action.sender] if field == "sender" else list(getattr(action, field))


def unicode_form(address: str) -> str:
    """How an address with an international domain reads, or nothing for any other."""
    domain = domain_of(address)
    return "" if readable(domain) == domain else address.removesuffix(domain) + readable(domain)


def mailbox_in_words(box: Mailbox) -> str:
    return display(box) + (f" ({form})" if (form := unicode_form(box.address)) else "")


def agent_in_words(grant: Grant) -> str:
    return " / ".join(filter(None, [grant.tenant, grant.actor, grant.task]))


def level_in_words(flag: Flag) -> str:
    return Level.Name(flag.level).removeprefix("LEVEL_").title()


def recipients_in_words(grant: Grant) -> str:
    summary = grant.summary
    more = summary.recipient_count - len(summary.recipients)
    return ", ".join(summary.recipients) + (f" and {more} more" if more > 0 else "")


def attachment_in_words(file: Attachment, digits: int = 16) -> str:
    content = file.content
    facts = [
        file.content_type,
        size_in_words(len(content)),
        f"SHA-256 {hashlib.sha256(content).hexdigest()[:digits]}",
    ]
    if file.inline:
        facts.append("inline")
    if file.content_id:
        facts.append(f"cid:{file.content_id}")
    return f"{file.filename or '(no name)'} ({', '.join(facts)})"


def further_fields(action: EmailAction) -> Iterator[tuple[str, str]]:
    for field, name in _SHOWN.items():
        for box in people(action, field):
            yield name, mailbox_in_words(box)
    if action.message_id:
        yield "Message-ID", action.message_id
    if action.in_reply_to:
        yield "In-Reply-To", action.in_reply_to
    if action.references:
        yield "References", " ".join(action.references)
    for header in action.headers:
        yield header.name, header.value
    if action.dropped_headers:
        yield "Dropped headers", ", ".join(dropped_names(action))


def header_fields(action: EmailAction) -> Iterator[tuple[str, str]]:
    """Every header that will be sent, and Bcc."""
    yield from further_fields(action)
    for field in PEOPLE:
        for box in people(action, field):
            yield label(field), mailbox_in_words(box)
    yield "Subject", action.subject or "(none)"


def size_in_words(size: int) -> str:
    return f"{size} bytes" if size < 1000 else f"{size / 1000:.0f} kB" if size < 10**6 else f"{size / 10**6:.1f} MB"


def span_in_words(span: int) -> str:
    """Never longer than the span is, since people act on it."""
    units = ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
    unit, name = next((one for one in units if span % one[0] == 0 or span >= 10 * one[0]), (SECOND, "second"))
    count = span // unit or span / unit
    return f"{count:g} {name}{'' if count == 1 else 's'}"


def state_in_words(grant: Grant, hold: str | None = None) -> str:
    """`hold` is why the mailer is not sending it."""
    if grant.state != states.APPROVED:
        return " ".join(filter(None, [outcome_in_words(grant), grant.reason, hold]))
    if is_suppressed(grant):
        hold = "A recipient is on the suppression list."
    if hold:
        return f"{outcome_in_words(grant)} It has not gone. {hold}"
    if grant.claim and grant.reason:
        return f"{outcome_in_words(grant)} The last try did not get through: {grant.reason}"
    sender = "It is queued for the mailer." if grant.send else "The agent's adapter may send it, once."
    if grant.HasField("send_at") and grant.not_before == grant.send_at:
        sender = f"It is scheduled, and {'the mailer sends' if grant.send else 'an adapter may send'} it at its time."
    return f"{outcome_in_words(grant)} {sender} {grant.reason}".strip()


def approvers(grant: Grant) -> list[str]:
    return [name_shown(approval.reviewer, approval.display_name) for approval in grant.approvals]


def author(event: dict[str, Any]) -> str:
    return name_shown(event["by"], event.get("by_name", ""))


def warns_possibly_sent(grant: Grant) -> bool:
    """Whether that needs saying. The state of one that is being sent, or is uncertain, says it already."""
    return grant.possibly_sent and grant.state not in (states.CONSUMED, states.UNCERTAIN)


def outcome_in_words(grant: Grant) -> str:
    names = ", ".join(approvers(grant))
    words = {
        states.PENDING: _waiting_in_words(grant, names),
        states.APPROVED: f"Approved by {names or 'the rule ' + grant.rule}.",
        states.CONSUMED: "Being sent.",
        states.SENT: "Sent.",
        states.FAILED: "Not known to be delivered." if grant.possibly_sent else "Not delivered.",
        states.UNCERTAIN: "It may or may not have been sent.",
        states.REJECTED: "Changes requested:" if grant.changes_requested else "Rejected.",
        states.REVOKED: "Revoked.",
        states.EXPIRED: "Expired.",
        states.SUPERSEDED: f"Replaced by the edit {grant.superseded_by}.",
    }[grant.state]
    if grant.reviewers_lacking:
        able = grant.quorum - grant.reviewers_lacking
        who = {0: "No reviewer", 1: "Only 1 reviewer"}.get(able, f"Only {able} reviewers")
        words += f" {who} may decide for {grant.actor}, so it cannot be approved until the configuration has more."
    if grant.revoked and grant.state != states.REVOKED:
        words += " It was revoked too late." if grant.state == states.SENT else " It was revoked, perhaps too late."
    elif warns_possibly_sent(grant):
        words += f" {POSSIBLY_SENT}"
    return words


def _waiting_in_words(grant: Grant, approved_by: str) -> str:
    if approved_by:
        return f"Approved by {approved_by}, and needs {grant.quorum - len(grant.approvals)} more."
    return "Waiting for review." if grant.quorum == 1 else f"Waiting for {grant.quorum} reviewers."


def event_in_words(event: dict[str, Any]) -> str:
    by, kind, reason = author(event), event["kind"], event.get("reason", "")
    if kind == "requested":
        ruled = f": {event['state'].lower()} under the rule {event['rule']}" if "rule" in event else ""
        ruled = ": rejected by the suppression list" if event.get("rule") == suppression.RULE else ruled
        made = "requested it as a redraft" if "revises" in event else "requested it"
        return f"{by} {'wrote it as an edit' if 'supersedes' in event else made}{ruled}"
    if "changes_requested" in event:
        return f"{by} asked for changes: {reason}"
    if kind == "denied":
        changed = f", having changed {', '.join(event['changed'])}" if "changed" in event else ""
        more = f" ({event['coalesced']} more denials since the last)" if "coalesced" in event else ""
        return f"{by} tried to send it{changed}. Denied: {reason}{more}"
    if kind == "reported":
        return f"{by} reported {event['outcome'].lower().replace('_', ' ')}: {event.get('detail', 'no detail')}"
    if kind == "reassessed":
        names = ", ".join(event.get("former_names") or event.get("former", ()))
        former = f" The approval of {names} no longer counts." if names else ""
        return f"It was held to the policy and reviewers of the moment, and needs {event['quorum']} to approve.{former}"
    if kind == "rerouted" and "held" in event:
        return "It was held, for want of its mailbox"
    if kind == "rerouted":
        return f"It was given the mailbox {event['mailbox']}" if "mailbox" in event else "It has a mailbox again"
    if kind == "suppressed":
        return f"The refusal put {event['count']} of its recipients on the suppression list"
    if kind == "rejected" and event.get("rule") == suppression.RULE:
        return f"It was stopped. {reason}"
    if kind == "rejected" and "rule" in event:
        return f"Policy rejected it while it waited. {reason}"
    if kind == "resolved" and event["resolution"] == "RETRY":
        return f"{by} asked for it to be sent again"
    if kind == "resolved":
        return f"{by} resolved it: {event['resolution'].lower().replace('_', ' ')}"
    return {
        "consumed": f"{by} claimed it",
        "replayed": f"{by} replayed its request to the provider",
        "expired": "Its deadline passed",
        "lapsed": "The sender did not report in time",
        "recovered": "It was found in a restored store",
        "restored": "The store was restored from a copy",
        "trusted": "An operator ended the recovery from a restore",
        "retimed": "Its times were corrected, after the store's clock had jumped",
        "purged": "Retention removed its content",
        "erased": "An operator erased its content",
    }.get(kind, f"{by} {kind} it{reason and ': '}{reason}")
