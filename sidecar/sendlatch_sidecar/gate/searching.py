"""What a grant is found by, and finding it."""

import re
from dataclasses import replace

from sendlatch._message import addresses
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.screening import search
from sendlatch_sidecar.store.interface import GrantRow, Query, Store, word_index

# An address as a mail program copies it, after a name that is quoted or whose words do not start in lower case.
_MAILBOX = re.compile(r"""(?:"[^"]*" *|(?<!\S)(?:(?![a-z])[^\s\d<>@"]++ *)*+)<([^\s<>@]+@[^\s<>@]+)>""")
_LINK = re.compile(r"(?i)\bmailto:(?=[^\s@:]+@)")
_DOMAIN = re.compile(r'@[^\s<>@",;()]+')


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
    text = _LINK.sub("", text)
    # A recipient's domain is stored in A-labels, and one in a body as it was written.
    spellings = {text, _DOMAIN.sub(_in_a_labels, text)}
    found = {row.id: row for spelling in spellings for row in _find(store, query, spelling, limit)}
    return sorted(found.values(), reverse=True)[:limit]


def _in_a_labels(domain: re.Match[str]) -> str:
    try:
        return domain[0] if domain[0].isascii() else addresses.tidy(f"a{domain[0]}", "search")[1:]
    except Invalid:
        return domain[0]


def _find(store: Store, query: Query, text: str, limit: int) -> list[GrantRow]:
    query = replace(query, search=text.strip().casefold())
    if (index := word_index(store)) and (phrases := search.phrases(text)):
        return index.find(query, phrases, limit)
    return store.find(query, limit)
