"""A digest as the message of a Slack incoming webhook."""

from typing import Any

from sendlatch_sidecar.screening.characters import visible_line

_WORDS = {
    "PENDING": "waiting for review",
    "UNCERTAIN": "uncertain",
    "FAILED": "failed",
    "EXPIRED": "expired",
}


def message(digest: dict[str, Any]) -> dict[str, Any]:
    """An agent's words go in plain_text blocks alone, where Slack makes no mention, link or format of them."""
    counts = ", ".join(f"{count} {_WORDS[state]}" for state, count in digest["counts"].items())
    headline = f"Email in {digest['tenant']}: {counts}."
    lines = [
        _escaped(visible_line(f"{grant['actor']}, {_WORDS[grant['state']]}: {grant['subject'] or '(no subject)'}"))[
            :280
        ]
        for grant in digest["grants"]
    ]
    url = digest["grants"][0]["url"] if len(lines) == 1 else digest["url"]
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
