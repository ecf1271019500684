"""A notice as the message of a Slack incoming webhook."""

from typing import Any

from sendlatch_sidecar.gate import Topic
from sendlatch_sidecar.gate.news.pauses import PAUSED, RESUMED
from sendlatch_sidecar.screening.characters import visible_line
from sendlatch_sidecar.workers.notify.payloads import TYPES

_WORDS = {
    "PENDING": "waiting for review",
    "UNCERTAIN": "uncertain",
    "FAILED": "failed",
    "EXPIRED": "expired",
}
_PRESSING = {"expiring": "about to expire", "due": "due to be sent"}
_LISTS = {"PENDING": "Review", "UNCERTAIN": "Uncertain", "FAILED": "Failed", "EXPIRED": "Expired"}


def message(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    if kind == PAUSED:
        lines = [f"Mailbox: {data['mailbox']}", data["cause"], data["advice"]]
        shown = [_escaped(visible_line(line))[:900] for line in lines]
        return _blocks(f"Email in {data['tenant']}: a mailbox has paused.", {"Review": data["url"]}, shown)
    if kind == RESUMED:
        shown = [_escaped(f"Mailbox: {data['mailbox']}")]
        return _blocks(f"Email in {data['tenant']}: a mailbox is no longer paused.", {"Review": data["url"]}, shown)
    return _about_grants(kind, data)


def _about_grants(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    counts, grants = data["counts"], data["grants"]
    said = ", ".join(f"{count} {_WORDS[state]}" for state, count in counts.items())
    if kind == TYPES[Topic.QUORUM]:
        said = f"{counts['PENDING']} waiting for one more approval"
    elif kind == TYPES[Topic.REMINDER]:
        pressing = (f"{data[key]} {words}" for key, words in _PRESSING.items() if data[key])
        said = ". ".join([f"still {said}", *pressing])
    links = {_LISTS[state]: url for state, url in data["urls"].items()}
    if len(links) == 1:
        links = {"Review": grants[0]["url"] if len(grants) == 1 else data["url"]}
    lines = [_escaped(visible_line(_line(grant)))[:280] for grant in grants]
    if more := sum(counts.values()) - len(grants):
        lines.append(f"and {more} more")
    return _blocks(f"Email in {data['tenant']}: {said}.", links, lines)


def _line(grant: dict[str, Any]) -> str:
    pressing = (words for key, words in _PRESSING.items() if grant.get(key))
    about = [grant["actor"], next(pressing, _WORDS[grant["state"]])]
    if grant.get("approved_by"):
        about.append(f"approved by {' and '.join(grant['approved_by'])}")
    return f"{', '.join(about)}: {grant['subject'] or '(no subject)'}"


def _blocks(headline: str, links: dict[str, str], lines: list[str]) -> dict[str, Any]:
    """An agent's or a server's words go in plain_text alone, where Slack makes no mention, link or format of them."""
    linked = "".join(f" <{_escaped(url)}|{label}>" for label, url in links.items() if url)
    return {
        "text": headline,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": {"type": "mrkdwn", "verbatim": True, "text": headline + linked}},
            {"type": "section", "text": {"type": "plain_text", "emoji": False, "text": "\n".join(lines)}},
        ],
    }


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
