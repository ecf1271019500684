"""Messages and forms in Slack's Block Kit.

Whatever an agent, a reviewer or a mail server wrote goes in rich text's `text` elements. Slack shows those as they are,
and makes no mention, link, format or emoji of them. A message's own `text`, which notifications show, has only ours.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from html import escape
from itertools import groupby
from typing import Any

from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.core import states
from sendlatch_sidecar.gate import MAX_REASON_CHARACTERS, Shown
from sendlatch_sidecar.review.brief import Item, excerpt
from sendlatch_sidecar.review.presentation import outcome_in_words, recipients_in_words
from sendlatch_sidecar.screening.characters import visible_line

Json = dict[str, Any]

APPROVE, REQUEST_CHANGES, REJECT, FEEDBACK = "approve", "request_changes", "reject", "feedback"
_HEADINGS = {
    states.PENDING: "Waiting for review",
    states.APPROVED: "Approved",
    states.CONSUMED: "Being sent",
    states.SENT: "Sent",
    states.FAILED: "Failed",
    states.UNCERTAIN: "Uncertain",
    states.REJECTED: "Rejected",
    states.REVOKED: "Revoked",
    states.EXPIRED: "Expired",
    states.SUPERSEDED: "Edited",
}


def email(shown: Shown, without: str = "") -> Json:
    """`without` says why the email's text is to be left out, if it is."""
    grant, brief = shown.grant, shown.brief
    heading = "Changes requested" if grant.changes_requested else _HEADINGS[grant.state]
    parts = [_line(_text(f"{heading}: an email of {grant.actor}", bold=True))]
    if without:
        parts.append(_line(_text(without)))
    else:
        parts += [*_items(brief.items), *_standing(shown.standing)]
    if shown.edit:
        parts.append(_line(_text(f"The edit: {outcome_in_words(shown.edit).rstrip(':')}", bold=True)))
    is_pending, can_approve = grant.state == states.PENDING, not (brief.obstacles or without)
    if is_pending and not can_approve:
        where = "on the review page" if grant.review_url else "with `sendlatch review`"
        parts.append(_line(_text(" ".join([*brief.obstacles, f"So it can be approved only {where}."]))))
    elif not (is_pending or without or brief.is_whole):
        parts.append(_line(_text("Its content has been removed." if grant.purged else "Not all of it is shown here.")))
    links = {"Open it": grant.review_url, "Open the edit": shown.edit.review_url if shown.edit else ""}
    parts.append(_links(links, f"Grant {grant.id}"))
    message = _message(f"{heading}: an email", parts)
    if is_pending:
        message["blocks"].append(_buttons(grant, brief.digest, can_approve))
    return message


def several(lead: Grant, counts: Counter[int], url: str, *, is_campaign: bool, with_text: bool) -> Json:
    """One message for a campaign, or for more single emails than a channel can take."""
    waiting = counts[states.PENDING]
    what = f"a campaign of {counts.total():,} emails" if is_campaign else "a burst of emails"
    heading = f"{_HEADINGS[states.PENDING] if waiting else 'Reviewed'}: {what}"
    fields = [Item("field", "Agent", f"{lead.tenant} / {lead.actor}")]
    if is_campaign and with_text:
        fields.append(Item("field", "Task", visible_line(lead.task)[:600]))
        fields.append(Item("field", "Subject of the first", visible_line(lead.summary.subject)[:600] or "(no subject)"))
    tally = ", ".join(f"{counts[state]:,} {words.lower()}" for state, words in _HEADINGS.items() if counts[state])
    parts = [_line(_text(heading, bold=True)), *_items(fields), _line(_text(f"{tally or 'None is waiting'}."))]
    parts.append(_links({"Review them" if waiting else "Open the review page": url}, "Use `sendlatch review`."))
    return _message(heading, parts)


def notice(words: str, links: Mapping[str, str], otherwise: str, details: Iterable[str] = ()) -> Json:
    """The words must be ours alone."""
    lines = [_line(_text(line)) for line in (words, *map(excerpt, details)) if line]
    return _message(words, [*lines, _links(links, otherwise)])


def unknown() -> Json:
    words = "This email is no longer known here. The store was restored, or the channel no longer covers its agent."
    return _message(words, [_line(_text(words))])


def answer(words: str) -> Json:
    return _message("About the button that you pressed", [_line(_text(words))])


def marked(message: Json, mark: str) -> Json:
    """So that it can be found again, if Slack's answer to posting it is lost."""
    first, *rest = message["blocks"]
    return message | {"blocks": [first | {"block_id": mark}, *rest]}


def feedback_form(about: str) -> Json:
    box = {"type": "plain_text_input", "action_id": FEEDBACK, "multiline": True, "max_length": MAX_REASON_CHARACTERS}
    return {
        "type": "modal",
        "callback_id": REQUEST_CHANGES,
        "private_metadata": about,
        "title": _plain("Request changes"),
        "submit": _plain("Send to the agent"),
        "close": _plain("Cancel"),
        "blocks": [{"type": "input", "block_id": FEEDBACK, "label": _plain("What should change?"), "element": box}],
    }


def _buttons(grant: Grant, digest: str, can_approve: bool) -> Json:
    """Messages move as others arrive and change, so a decision asks once more, and names the recipients."""

    def button(action: str, label: str, style: str = "") -> Json:
        made = {"type": "button", "action_id": action, "text": _plain(label)}
        made["value"] = f"{grant.id} {grant.fingerprint} {digest}"
        if not style:
            return made
        people = _plain(escape(f"To {visible_line(recipients_in_words(grant))}", quote=False), limit=300)
        asked = {"title": _plain(f"{label} this email?"), "text": people, "style": style}
        return made | {"style": style, "confirm": asked | {"confirm": _plain(label), "deny": _plain("Cancel")}}

    approve = [button(APPROVE, "Approve", "primary")] if can_approve else []
    others = [button(REQUEST_CHANGES, "Request changes"), button(REJECT, "Reject", "danger")]
    return {"type": "actions", "elements": [*approve, *others]}


def _items(items: Iterable[Item]) -> list[Json]:
    """Labels are bold and passages are boxed, so that no text of an email can pose as a field or as a verdict."""
    parts = []
    for kind, some in groupby(items, key=lambda item: item.kind):
        if kind == "passage":
            for item in some:
                parts.append(_line(_text(item.label, bold=True)))
                parts.append(_box(item.text))
        else:
            pairs = ((_text(f"{item.label}: ", bold=True), _text(f"{item.text}\n")) for item in some)
            parts.append({"type": "rich_text_section", "elements": [one for pair in pairs for one in pair]})
    return parts


def _standing(words: str) -> list[Json]:
    """It may end with an agent's or a mail server's reason, whose further lines must not pass for ours."""
    first, _, rest = words.partition("\n")
    return [_line(_text(first, bold=True)), *([_box(rest)] if rest else [])]


def _links(links: Mapping[str, str], otherwise: str) -> Json:
    """`otherwise` is for a sidecar that knows of no page."""
    found = [({"type": "link", "url": url, "text": label}, _text("   ")) for label, url in links.items() if url]
    return _line(*[one for pair in found for one in pair][:-1] or [_text(otherwise)])


def _message(summary: str, parts: list[Json]) -> Json:
    return {"text": summary, "blocks": [{"type": "rich_text", "elements": parts}]}


def _line(*elements: Json) -> Json:
    return {"type": "rich_text_section", "elements": [*elements]}


def _box(text: str) -> Json:
    return {"type": "rich_text_preformatted", "elements": [_text(text)]}


def _text(text: str, bold: bool = False) -> Json:
    return {"type": "text", "text": text} | ({"style": {"bold": True}} if bold else {})


def _plain(text: str, limit: int = 75) -> Json:
    return {"type": "plain_text", "emoji": False, "text": text if len(text) <= limit else f"{text[: limit - 1]}…"}
