"""What a grant is found by, and finding it."""

import re
from dataclasses import replace

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store.interface import GrantRow, Query, Store, word_index

# An address as a mail program copies it, after a name that is quoted or whose words do not start in lower case.
_MAILBOX = re.compile(r"""(?:"[^"]*" *|(?<!\S)(?:(?![a-z])[^\s\d<>@"]++ *)*+)<([^\s<>@]+@[^\s<>@]+)>""")


def fields(record: Record, action: EmailAction) -> str:
    """All that a store without a word index searches."""
    people = addresses.everyone(action)
    lines = [
        record.id,
        record.fingerprint,
        *filter(None, [record.message_id, record.marker]),
        action.task,
        action.actor,
        action.subject,
    ]
    lines += [file.filename for file in action.attachments] + [f"{box.name} {box.address}" for box in people]
    return "\n".join([*lines, action.in_reply_to]).casefold()


def find(store: Store, query: Query, text: str, limit: int) -> list[GrantRow]:
    """Blocks. Text without a letter, digit or picture has no words, so it is looked for as it is."""
    text = _MAILBOX.sub(r" \1 ", text)  # The email may name that person in another way, or not at all.
    query = replace(query, search=text.strip().casefold())
    if (index := word_index(store)) and (phrases := search.phrases(text)):
        return index.find(query, phrases, limit)
    return store.find(query, limit)
