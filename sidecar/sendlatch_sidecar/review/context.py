"""What an agent gave the reviewer to read. It is only ever shown as text, and never as a mail program would."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sendlatch.v1.action_pb2 import Attachment, EmailAction
from sendlatch.v1.grant_pb2 import Context
from sendlatch_sidecar.review.sections import HTML_SOURCE, TEXT, Block, Section, sections
from sendlatch_sidecar.screening.parts.content import Field

#: Of all the items together.
MAX_CHARACTERS = 200_000


class Item(NamedTuple):
    title: str
    #: Of the context's item that it is, or is attached to.
    position: int
    fields: list[Field]
    blocks: list[Block]
    #: Why some of it is not shown. Each is a sentence.
    unread: list[str]


def heading(actor: str) -> str:
    return f"Context supplied by the agent {actor}. It is not sent, and not checked."


def items(context: Sequence[Context]) -> list[Item]:
    """In order, each email before what is attached to it."""
    # Read together, so that they share the limits of one email's attachments.
    files = [Attachment(content_type="message/rfc822", content=one.email) for one in context]
    read = defaultdict(list)
    for part in sections(EmailAction(attachments=files)).parts:
        read[int(part.origin)].append(part)
    found = []
    for position, one in enumerate(context):
        if one.HasField("text"):
            found.append(Item("Text", position, [], [Block(TEXT, one.text, "")], []))
        elif parts := read[position]:
            found += (_email(part, position, part.title if at else "Email") for at, part in enumerate(parts))
        else:
            found.append(Item("Email", position, [], [], ["It holds nothing that can be read."]))
    return [_cut(item, MAX_CHARACTERS // len(found)) for item in found]


def _email(part: Section, position: int, title: str) -> Item:
    blocks = [block for block in part.blocks if block.title != HTML_SOURCE]
    return Item(title, position, part.fields, blocks, part.unread)


def _cut(item: Item, room: int) -> Item:
    fields, blocks, whole = [], [], room
    for label, value in item.fields:
        fields.append(Field(label, value[: max(room, 0)]))
        room -= len(label) + len(value)
    for block in item.blocks:
        blocks.append(block._replace(text=block.text[: max(room, 0)]))
        room -= len(block.text)
    if room >= 0:
        return item
    unread = [*item.unread, f"Only its first {whole:,} characters are shown."]
    return Item(item.title, item.position, [f for f in fields if f.value], [b for b in blocks if b.text], unread)
