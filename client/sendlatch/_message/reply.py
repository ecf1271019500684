"""`compose_reply`: an answer that reaches the right people and stays in its thread."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sendlatch._message import markdown
from sendlatch._message.draft import compose
from sendlatch._message.html import read
from sendlatch._message.html.budget import TooComplex
from sendlatch.errors import Invalid, NotConfigured
from sendlatch.v1.action_pb2 import EmailAction

if TYPE_CHECKING:
    from email.message import Message
    from pathlib import Path

    from sendlatch._message.mime_reader import SavedMessage


def compose_reply(
    original: bytes | str | Path | Message, *, reply_all: bool = False, quote: bool = True, **fields: Any
) -> EmailAction:
    """A reply to a received message. `fields` are as for `compose`, and replace what is worked out here.

    It goes to the original's Reply-To, or else its From; with `reply_all`, also to its To and Cc,
    less the sender. The original's text is quoted below `text` and `html`.
    """
    from sendlatch._message.mime_reader import reading

    with reading(original) as message:
        return _reply(message, reply_all, quote, fields)


def _reply(message: SavedMessage, reply_all: bool, quote: bool, fields: dict[str, Any]) -> EmailAction:
    subject = message.subject()
    parent = message.message_ids("Message-ID")[:1]
    thread = message.message_ids("References") or message.message_ids("In-Reply-To")[:1]
    worked_out: dict[str, Any] = {
        "subject": subject if re.match(r"(?i)\s*re:", subject) else f"Re: {subject}".strip(),
        "in_reply_to": parent,
        "references": thread + parent,
    }
    if "to" not in fields:
        worked_out["to"] = message.people("Reply-To") or message.people("From")
    reply = compose(**worked_out | fields)

    if reply_all:
        seen = {box.address.lower() for box in (reply.sender, *reply.to, *reply.cc)}
        for box in compose(cc=message.people("To") + message.people("Cc")).cc:
            if box.address.lower() not in seen:
                seen.add(box.address.lower())
                reply.cc.append(box)

    if quote:
        text, html, _ = message.content(strict=False)
        lines = re.split(r"\r\n?|\n", (text or _words_of(html)).strip("\n"))
        author = ", ".join(box.name or box.address for box in message.people("From"))
        date = message.header("Date")
        heading = " ".join((f"On {date}, {author} wrote:" if date else f"{author or 'Someone'} wrote:").split())
        if reply.text or not reply.html:
            quotation = "".join(f"> {line}".rstrip() + "\n" for line in lines)
            reply.text = f"{reply.text.rstrip()}\n\n{heading}\n{quotation}"
        if fields.get("markdown") and len(reply.text) <= markdown.MAX_CHARACTERS:
            reply.html = markdown.render(reply.text)
        elif reply.html:
            reply.html += "\n" + markdown.quotation(heading, lines)
    return reply


def _words_of(html: str) -> str:
    try:
        page = read(html)
    except NotConfigured as error:
        raise NotConfigured(f"The original has only HTML. {error}\nOr pass quote=False.") from None
    if not html:
        return ""
    if page.whole:
        from sendlatch._message.html.quotation import quotation

        with suppress(TooComplex):
            return quotation(html)
    raise Invalid("The original's HTML is too long or tangled to quote. Pass quote=False.")
