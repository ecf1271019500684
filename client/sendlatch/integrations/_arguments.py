"""Reads the tool's arguments as models really write them.

What has one clear meaning is taken. The rest is refused, in words that tell the model what is needed.
"""

import ast
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from sendlatch._message import addresses, times
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Mailbox

_NO_TEXT = ("", "null", "none", "undefined")
_NOTHING = (*_NO_TEXT, "nil", "n/a", "<null>", "<none>", "(none)", '""', "''")
_ADDRESS_KEYS = {"email", "address", "emailaddress"}
_NAME_KEYS = {"name", "displayname"}
_FILE_KEYS = {"name", "filename", "file", "path"}
_MAX_DEPTH = 5
# Python's parser needs memory in proportion to what it is given.
_MAX_LITERAL = 100_000
# Letters and symbols that are drawn as nothing.
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"
# Where Unicode adds emoji and ideographs, which this Python may not know yet.
_PICTURES = range(0x1F000, 0x40000)

_ADDRESS = r'[^\s"(),;<>\[\]|@]{1,200}+@[^\s"(),;<>\[\]|@`*\']{1,900}+'
_LAST = r"(?=[ \t]*+(?:[,;\r\n]|$))"
_ESCAPED_AT = re.compile(r"(?i)(mailto:[^\s@,;]{1,200}?)%40(?![^\s,;|)>]{0,900}@)")
_BULLET = re.compile(r"(?m)^[ \t]*+(?:[-*]\s|•|\d{1,3}[.)]\s)")
_FENCED = re.compile(r"\s*+```\w*+\n(.*)```\s*+", re.DOTALL)
_MARKED_UP = re.compile(
    rf"""
      (?P<around>[<(])? \[ (?P<label>[^\[\]]*+) \] \( (?:mailto:)? (?P<markdown>{_ADDRESS}) \) (?(around)[>)])
    | (?P<outside>[<(])? <mailto: (?P<slack>{_ADDRESS}) (?:\|(?P<slack_label>[^<>]*+))? > (?(outside)[>)])
    | (?<![^\s,;<]) mailto: (?P<link>{_ADDRESS})
    | (?<![^\s,;]) (?P<mark>\*\*|[*`'"]) (?P<wrapped>{_ADDRESS}) (?P=mark) {_LAST}
    | (?<![^\s,;]) [\u2018\u201c] (?P<curly>[^\s,;@]{{1,200}}+@[^\s,;\u2019\u201d]{{1,900}}+) [\u2019\u201d] {_LAST}
    | [(\[] (?:mailto:(?![^\s@]{{0,200}}[%?/]))? (?P<in_brackets>(?!mailto:){_ADDRESS}) [)\]] {_LAST}
    | {addresses.QUOTED_STRING} | " .*
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def given(arguments: object) -> dict[str, Any]:
    """The arguments that are not empty, as they were written."""
    arguments = _decoded(arguments)
    if not isinstance(arguments, Mapping):
        raise Invalid("Give the arguments as one JSON object.")
    return {str(name): value for name, value in arguments.items() if value not in (None, "", [])}


def is_nothing(value: object) -> bool:
    value = _decoded(value)
    items = value if isinstance(value, list) else [value]
    return all(item.strip().lower() in _NOTHING if isinstance(item, str) else item in (None, [], {}) for item in items)


def flag(value: object, field: str) -> bool:
    word = "false" if is_nothing(value) else str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise Invalid(f"{field}: give true or false.")
    return word in ("true", "yes", "1")


def note(value: object) -> str:
    if is_nothing(value):
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def send_at(value: object, allowed: bool) -> datetime | None:
    if is_nothing(value):
        return None
    if not allowed:
        raise Invalid("send_at: this tool cannot send later. Leave it out only if the email may go now.")
    return times.parse(str(value), "send_at")


def email_id(value: object) -> str:
    """An id, even with the words and brackets that an answer had around it."""
    text = "" if is_nothing(value) else str(value).strip()
    match = re.fullmatch(r"(?i)\W*+(?:email\s++)?(\w++)\W*+", text)
    return match[1] if match else text


def body(value: object) -> str:
    if not isinstance(value, str) or not _has_words(value):
        raise Invalid(
            "body: give the email's text, as one string. It may not be blank, even with attachments: say what they are."
        )
    # On one line, with \n\n after the end of a sentence, it was escaped twice.
    is_escaped = "\n" not in value and re.search(r"[.,!?]\\n\\n", value)
    return value.replace("\\n", "\n") if is_escaped else value


def subject(value: object) -> str:
    """Empty if there is none."""
    text = str(value) if type(value) in (int, float) else "" if value is None else value
    if not isinstance(text, str) or len(text.strip().splitlines()) > 1:
        raise Invalid("subject: give one line of text.")
    # A subject is not Markdown, and has its label already.
    text = re.sub(r"(?i)^(?:\*\*subject:\*\*|subject:)", "", text.strip()).strip()
    text = re.sub(r"^\*\*(\w[^*]*+)\*\*$", r"\1", text)
    return text if _has_words(text) else ""


def people(value: object, field: str) -> list[Mailbox]:
    found = []
    for item in _items(value, field):
        if isinstance(item, Mapping):
            found += [_person(item, field)] if _fields(item) else []
        elif isinstance(item, str):
            found += _typed(_out_of_brackets(item), field)
        else:
            raise _not_people(item, field)
    return found


def message_ids(value: object, field: str, recipients: list[str]) -> list[str]:
    """A mail API's own id, such as 18d2f0aa41c9be07, means nothing to a recipient's mail program."""
    ids = []
    for item in _items(value, field):
        text = re.sub(r"(?i)^\s*(message-id|in-reply-to|references):", "", _out_of_brackets(str(item)))
        # A chat program takes a Message-ID for an address, and links it.
        text = _MARKED_UP.sub(lambda link: link["slack"] or link["markdown"] or link[0], _unescaped(text))
        for word in re.findall(r"<[^<>]*+>|[^\s,;<>]++", text):
            bare = word.strip("<> \t").strip("\"'`")
            if is_nothing(bare):
                continue
            if not isinstance(item, str) or not re.fullmatch(r"[^\s@]+@\S+", bare) or bare.lower() in recipients:
                raise Invalid(
                    f"{field}: {quoted(str(item))} is not a Message-ID. Copy the Message-ID header of the email that "
                    "you are answering, such as <CAF3x9@mail.example.com>, and not an address or a mail API's id of "
                    f"a message or thread. If you do not have it, leave {field} out."
                )
            ids.append(f"<{bare}>")
    return ids


def file_names(value: object) -> list[str]:
    names = []
    for item in _items(value, "attachments"):
        name = item
        if isinstance(item, Mapping) and len(fields := _fields(item)) == 1 and fields.keys() <= _FILE_KEYS:
            (name,) = fields.values()
        if not isinstance(name, str):
            raise Invalid('attachments: give only the names of files that you may attach, such as ["report.pdf"].')
        names.append(name)
    return names


def _has_words(text: str) -> bool:
    """Whether a reader would see anything but spaces, controls and marks that have no letter to sit on."""
    return text.strip().lower() not in _NO_TEXT and any(
        (unicodedata.category(character)[0] in "LNPS" or ord(character) in _PICTURES) and character not in _BLANKS
        for character in text
    )


def _decoded(value: object) -> object:
    """A list or object that was written as a string, in JSON or in Python."""
    if isinstance(value, str) and (fenced := _FENCED.fullmatch(value)):
        value = fenced[1]
    if isinstance(value, str) and value.lstrip().startswith(('"[', '"{')):
        with suppress(ValueError):
            value = json.loads(value)  # It was encoded twice.
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "('", '("')):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
        # Outside quotes an address is no literal, so this reads only what is clearly a list or a dict.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(value.strip()) if len(value) <= _MAX_LITERAL else value
    return value


def _items(value: object, field: str, depth: int = 0) -> Iterator[object]:
    """One thing or a list of them, less those that stand for nothing."""
    if depth > _MAX_DEPTH:
        raise Invalid(f"{field}: give one flat list of strings.")
    value = _decoded(value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from _items(item, field, depth + 1)
    elif not is_nothing(value):
        yield value


def _fields(item: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub("[-_ ]", "", str(key).lower()): value for key, value in item.items() if not is_nothing(value)}


def _person(item: Mapping[Any, Any], field: str) -> Mailbox:
    fields = _fields(item)
    if fields.keys() == {"emailaddress"} and isinstance(fields["emailaddress"], Mapping):
        fields = _fields(fields["emailaddress"])  # As Microsoft Graph nests it.
    # Another key, such as "type": "bcc", could change what is meant.
    if fields.keys() - _ADDRESS_KEYS - _NAME_KEYS or not all(isinstance(value, str) for value in fields.values()):
        raise _not_people(item, field)
    boxes = [box for key in sorted(fields.keys() & _ADDRESS_KEYS) for box in _typed(fields[key], field)]
    names = {fields[key].strip() for key in fields.keys() & _NAME_KEYS}
    if len({box.address for box in boxes}) != 1 or len(names) > 1:
        raise _not_people(item, field)
    return Mailbox(name=names.pop() if names else boxes[0].name, address=boxes[0].address)


def _not_people(item: object, field: str) -> Invalid:
    return Invalid(
        f"{field}: cannot tell who is meant by {quoted(str(item))}. "
        'Give a list of strings, such as ["ann@example.com", "Bob Lee <bob@example.com>"].'
    )


def _typed(text: str, field: str) -> list[Mailbox]:
    text = _BULLET.sub("", _ESCAPED_AT.sub(r"\1@", _unescaped(text))).strip().removesuffix(".")
    return addresses.parse(_MARKED_UP.sub(lambda match: _without_markup(match, field), text), field)


def _without_markup(match: re.Match[str], field: str) -> str:
    if address := match["wrapped"] or match["curly"] or match["in_brackets"]:
        return f"<{address}>"
    link = match["markdown"] or match["slack"] or match["link"]
    if not link:
        return match[0]
    address = unquote(link).strip().removeprefix("//")
    label = (match["label"] or match["slack_label"] or "").strip(" *`")
    if "?" in link or not re.fullmatch(_ADDRESS, address):
        raise Invalid(f"{field}: {quoted(match[0])} holds more than an address. Give just name@example.com.")
    if match["link"]:
        return address
    if not label or label.lower().removeprefix("mailto:") == address.lower():
        return f"<{address}>"
    if "@" in label and not label.lower().endswith(f"<{address.lower()}>"):
        raise Invalid(
            f"{field}: {quoted(match[0])} shows one address and links to another. Give the one that you mean."
        )
    return label if "@" in label else f"{addresses.quote(label)} <{address}>"


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("\\_", "_")


def _out_of_brackets(text: str) -> str:
    match = re.fullmatch(r"\s*+\[([^\[\]]*+)\]\s*+", text)
    return match[1] if match else text
