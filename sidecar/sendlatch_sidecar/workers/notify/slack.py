"""A digest or notice as the message of a Slack incoming webhook."""

from typing import Any

from sendlatch_sidecar.screening.characters import visible_line
from sendlatch_sidecar.workers.notify.pauses import PAUSED, RESUMED

_WORDS = {
    "PENDING": "waiting for review",
    "UNCERTAIN": "uncertain",
    "FAILED": "failed",
    "EXPIRED": "expired",
}


def message(kind: str, data: dict[str, Any]) -> dict[str, Any]:
    if kind == PAUSED:
        lines = [f"Mailbox: {data['mailbox']}", data["cause"], data["advice"]]
        shown = [_escaped(visible_line(line))[:900] for line in lines]
        return _blocks(f"Email in {data['tenant']}: a mailbox has paused.", data["url"], shown)
    if kind == RESUMED:
        shown = [_escaped(f"Mailbox: {data['mailbox']}")]
        return _blocks(f"Email in {data['tenant']}: a mailbox is no longer paused.", data["url"], shown)
    return _digest(data)


def _digest(digest: dict[str, Any]) -> dict[str, Any]:
    counts = ", ".join(f"{count} {_WORDS[state]}" for state, count in digest["counts"].items())
    headline = f"Email in {digest['tenant']}: {counts}."
    lines = [
        _escaped(visible_line(f"{grant['actor']}, {_WORDS[grant['state']]}: {grant['subject'] or '(no subject)'}"))[
            :280
        ]
        for grant in digest["grants"]
    ]
    return _blocks(headline, digest["grants"][0]["url"] if len(lines) == 1 else digest["url"], lines)


def _blocks(headline: str, url: str, lines: list[str]) -> dict[str, Any]:
    """An agent's or a server's words go in plain_text alone, where Slack makes no mention, link or format of them."""
    return {
        "text": headline,
        "unfurl_links": False,
        "blocks": [
            {
                "type": "section",
                "text": {"type": "mrkdwn", "verbatim": True, "text": headline + (url and f" <{url}|Review>")},
            },
            {"type": "section", "text": {"type": "plain_text", "emoji": False, "text": "\n".join(lines)}},
        ],
    }


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
