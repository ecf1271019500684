"""The people in a From, To or Cc header, as mail programs read them."""

import email.errors
import email.policy
import re
from collections.abc import Iterator
from email.base64mime import header_encode

from sendlatch._message import addresses
from sendlatch._message.addresses import QUOTED_STRING
from sendlatch._message.header_text import ENCODED_WORD, decoded, require_decoded
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Mailbox

_ENCODED_RUN = rf"{ENCODED_WORD}(?:\s++{ENCODED_WORD})*+"
_NAMED_BY_ADDRESS = re.compile(
    rf"{QUOTED_STRING}|(?:^|(?<=[,;]))\s*+(?P<address>[\w.+'-]++@[\w.-]++)(?=\s*+<(?P=address)>)", re.IGNORECASE
)
_PLAIN_ADDRESS = r"[\w+'-]++(?:\.[\w+'-]++)*+@[\w-]++(?:\.[\w-]++)*+"
_PLAIN_NAME = (
    r"(?P<words>[\w'-][\w.'-]*+(?: [\w'&-][\w.'-]*+)*+)"
    r'|"(?P<quoted>[^"\\]*+)"|(?P<encoded>=\?(?i:utf-8\?[bq])\?[\w=+/-]+\?=)'
)
_PLAIN_PERSON = re.compile(
    rf"[ \t]*+(?:(?P<bare>(?a:{_PLAIN_ADDRESS}))|(?:(?:{_PLAIN_NAME}) )?<(?P<address>(?a:{_PLAIN_ADDRESS}))>)"
    r"(?: ?\([\w .,'-]*+\))?(?:,|\Z)"
)
_MAX_PEOPLE_CHARACTERS = 2000


def people_in(name: str, value: str) -> list[Mailbox]:
    return _plain_people(name, value) or _parsed_people(name, value)


def _plain_people(name: str, value: str) -> list[Mailbox]:
    """Reads the usual spellings many times faster than the email package. A list with any other gives nobody."""
    people, at = [], 0
    while at < len(value):
        if not (found := _PLAIN_PERSON.match(value, at)):
            return []
        shown = decoded(name, found["encoded"]) if found["encoded"] else found["words"] or found["quoted"] or ""
        if not shown.isprintable() or "=?" in shown or "  " in shown:
            return []
        people.append(Mailbox(name=require_decoded(name, shown), address=found["bare"] or found["address"]))
        at = found.end()
    return people


def _parsed_people(name: str, value: str) -> list[Mailbox]:
    value = _as_programs_read_it(name, value) if "=?" in value else value
    value = _NAMED_BY_ADDRESS.sub(lambda m: f'"{m["address"]}"' if m["address"] else m[0], value)
    # Spaces between encoded words are not text, but the parser keeps them in a name.
    joined = re.sub(rf"{ENCODED_WORD}(?:\s+{ENCODED_WORD})+", lambda m: _one_word(name, m[0]), value)
    if ":" not in re.sub(r'"[^"]*"', "", joined):  # Outside a group, a semicolon separates people.
        joined = re.sub(rf"({QUOTED_STRING}|\([^()]*\))|;", lambda m: m[1] or ",", joined)
    try:
        header = email.policy.default.header_factory(name, joined)
        broken = any(isinstance(d, email.errors.InvalidHeaderDefect) for d in header.defects)
    except (ValueError, IndexError, AttributeError, TypeError):  # The parser's own faults.
        broken = True
    if broken or re.search(rf"{ENCODED_WORD}[^\s<,]*@|@[^\s>,]*{ENCODED_WORD}", value):
        raise Invalid(
            f"{name}: {quoted(value)} is not a clear list of addresses. Write Name <name@example.com>, "
            "with commas between people and double quotes around a name that has punctuation."
        )
    return [
        Mailbox(name=require_decoded(name, person.display_name), address=person.addr_spec)
        for person in header.addresses
    ]


def in_pieces(name: str, people: str) -> Iterator[str]:
    """A long list is read a person at a time, without the names of its groups."""
    if len(people) <= _MAX_PEOPLE_CHARACTERS:
        yield people
        return
    for item in addresses.split(people, name):
        # The legacy API may have encoded many people as one.
        for piece in (
            addresses.split(_people_encoded_whole(name, item), name) if re.fullmatch(_ENCODED_RUN, item) else [item]
        ):
            if len(piece) > _MAX_PEOPLE_CHARACTERS:
                raise Invalid(f"{name}: {quoted(piece)} is too long for a name and an address.")
            yield re.sub(rf'^(?:{QUOTED_STRING}|[^"<(@:])*+:', "", piece)


def _people_encoded_whole(name: str, words: str) -> str:
    text = decoded(name, words)
    boxes = addresses.parse(text, name) if "@" in text else ()
    return ", ".join(f"{_word(box.name)} <{box.address}>" for box in boxes) or words


def _as_programs_read_it(name: str, people: str) -> str:
    """Respells a name that was encoded and then quoted, and people who were encoded with their addresses."""

    def respelt(found: re.Match[str]) -> str:
        if found["whole"]:
            return _people_encoded_whole(name, found["whole"])
        if found["name"] and re.search(ENCODED_WORD, found["name"]):
            return _word(decoded(name, re.sub(r"\\(.)", r"\1", found["name"][1:-1]))) + " "
        return found[0]

    whole = rf"(?:^|(?<=[,;]))\s*+(?P<whole>{_ENCODED_RUN})\s*+(?=[,;]|$)"
    return re.sub(rf"{whole}|(?P<name>{QUOTED_STRING})(?=\s*+<)|{QUOTED_STRING}", respelt, people)


def _one_word(name: str, words: str) -> str:
    return _word(decoded(name, words))


def _word(text: str) -> str:
    return header_encode(text.encode(), "utf-8")
