"""The one renderer: an action as MIME and an envelope. The same grant always gives the same bytes.

The email package does the encodings and reads the result back. Its header folding is not used,
because that changes names with commas, literal encoded words and long message ids.
"""

import base64
import binascii
import email.policy
import hashlib
import re
from collections.abc import Iterable
from datetime import datetime
from email.base64mime import header_encode
from email.parser import HeaderParser
from email.utils import format_datetime
from typing import Any
from urllib.parse import quote as percent_encode

from sendlatch._message import addresses, invitation
from sendlatch._message.headers import MARKER
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox
from sendlatch.v1.gate_pb2 import Rendered

Part = list[bytes]

_PLAIN_SUBJECT = re.compile(r"[!-~]{1,900}(?: [!-~]{1,900})*")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9'-]+(?: [A-Za-z0-9'-]+)*")
# With no quoting, comment, group or encoded word, there is one way to read it.
_PLAIN_ADDRESS = r"[A-Za-z0-9'+_-]+(?:\.[A-Za-z0-9'+_-]+)*@[a-z0-9-]+(?:\.[a-z0-9-]+)*"
_PLAIN_PERSON = re.compile(rf"({_PLAIN_ADDRESS})|({_PLAIN_NAME.pattern}) <({_PLAIN_ADDRESS})>")


def render(action: EmailAction, message_id: str, date: datetime, marker: str = "") -> Rendered:
    """Raises `Invalid`, and gives nothing, if the headers do not read back as the action."""
    marker = marker or message_id
    lines = [_folded(name, map(mailbox, people), ",") for name, people in _people(action) if people]
    lines.append(_subject(action.subject))
    lines.append(f"Date: {format_datetime(date)}")
    lines.append(f"Message-ID: {action.message_id or message_id}")
    lines += [_folded(name, value.split(" ")) for name, value in further_headers(action, marker)]
    lines.append("MIME-Version: 1.0")
    head = "\r\n".join(lines) + "\r\n"
    _check(head, action, marker)

    mime = b"".join([head.encode(), *_body(action, _boundary(action, marker))])
    recipients = addresses.recipients(action)
    return Rendered(
        sender=action.sender.address,
        recipients=recipients,
        mime=mime,
        smtputf8=not (head.isascii() and all(map(str.isascii, recipients))),
        eight_bit=not mime.isascii(),
    )


def _boundary(action: EmailAction, marker: str) -> str:
    """No encoded part can hold "=_", and an attached message can neither foresee the grant's id nor hash itself."""
    sha = hashlib.sha256(marker.encode())
    for file in action.attachments if marker == action.message_id else ():
        sha.update(file.content)
    return "=_" + sha.hexdigest()[:32]


def further_headers(action: EmailAction, marker: str) -> list[tuple[str, str]]:
    """The marker, the thread headers and the action's own, which every transport passes on as they are."""
    thread = [(MARKER, marker), ("In-Reply-To", action.in_reply_to), ("References", " ".join(action.references))]
    return [pair for pair in thread if pair[1]] + [(header.name, _encoded(header)) for header in action.headers]


def _encoded(header: Header) -> str:
    if header.value.isascii():
        return header.value
    # Programs read a list's id without decoding it.
    if header.name.lower() == "list-id" and (listed := re.fullmatch(r"(.*\S)\s*(<[!-;=?-~]+>)", header.value)):
        return " ".join([*_words(listed[1]), listed[2]])
    return " ".join(_words(header.value))


def bcc_header(action: EmailAction) -> bytes:
    """For a provider that takes no envelope. It lists those whom no other header does."""
    shown = {box.address for box in (*action.to, *action.cc)}
    hidden = [address for address in addresses.recipients(action) if address not in shown]
    return f"{_folded('Bcc', hidden, ',')}\r\n".encode() if hidden else b""


def mailbox(box: Mailbox) -> str:
    if not box.name:
        return box.address
    if _PLAIN_NAME.fullmatch(box.name):
        return f"{box.name} <{box.address}>"
    if box.name.isascii() and "=?" not in box.name:
        return addresses.display(box)
    # One encoded word, however long: parsers disagree about the space between two in a name.
    return f"{header_encode(box.name.encode(), 'utf-8')} <{box.address}>"


def _people(action: EmailAction) -> list[tuple[str, list[Mailbox]]]:
    return [
        ("From", [action.sender]),
        ("To", [*action.to, *action.shown_to]),
        ("Cc", [*action.cc, *action.shown_cc]),
        ("Reply-To", list(action.reply_to)),
    ]


def _folded(name: str, words: Iterable[str], separator: str = "") -> str:
    lines = [f"{name}:"]
    for index, word in enumerate(words):
        if index:
            lines[-1] += separator
            if word.strip() and len(lines[-1]) + len(word) > 76:
                lines.append("")
        lines[-1] += " " + word
    return "\r\n".join(lines)


def _subject(subject: str) -> str:
    if not subject or (_PLAIN_SUBJECT.fullmatch(subject) and "=?" not in subject):
        return _folded("Subject", subject.split())
    return _folded("Subject", _words(subject))


def _words(text: str) -> list[str]:
    """At most 39 bytes an encoded word, cut between characters, keeps each line within 76 columns."""
    return [header_encode(piece, "utf-8") for piece in re.findall(rb"(?s).{1,39}(?![\x80-\xbf])", text.encode())]


def _check(head: str, action: EmailAction, marker: str) -> None:
    raw = [(name, value.replace("\r\n", "")) for name, value in HeaderParser().parsestr(head).raw_items()]
    expected: list[tuple[str, object]] = [
        (name, [(box.name.split(), box.address) for box in people]) for name, people in _people(action) if people
    ]
    found: list[tuple[str, object]] = [(name, _read_people(name, value)) for name, value in raw[: len(expected)]]
    (name, subject), _date, _id, *further, _version = raw[len(expected) :]
    expected += [("Subject", action.subject), *further_headers(action, marker)]
    found += [(name, str(email.policy.default.header_factory(name, subject)) if "=?" in subject else subject), *further]
    if found != expected:
        name = next((want[0] for want, got in zip(expected, found, strict=False) if want != got), "last")
        raise Invalid(f"The {name} header would not arrive as it was approved, so nothing was sent.")


def _read_people(name: str, value: str) -> list[tuple[list[str], str]]:
    items = value.split(", ")
    # The parser would take most of the time that it takes to send.
    if len(plain := [*filter(None, map(_PLAIN_PERSON.fullmatch, items))]) == len(items):
        return [((found[2] or "").split(), found[1] or found[3]) for found in plain]
    try:
        parsed: Any = email.policy.default.header_factory(name, value)
    except Exception:  # It raises assorted errors over a malformed address.
        return []
    return [(person.display_name.split(), f"{person.username}@{person.domain}") for person in parsed.addresses]


def _body(action: EmailAction, boundary: str) -> Part:
    def multipart(kind: str, parts: list[Part], parameters: str = "") -> Part:
        if len(parts) == 1:
            return parts[0]
        mark = f"{boundary}.{kind}"
        out = [f'Content-Type: multipart/{kind};{parameters}\r\n boundary="{mark}"\r\n'.encode()]
        for part in parts:
            out += [f"\r\n--{mark}\r\n".encode(), *part]
        return [*out, f"\r\n--{mark}--\r\n".encode()]

    related: list[Part] = []
    attached: list[Part] = []
    for file in action.attachments:
        (related if action.html and file.inline and file.content_id else attached).append(_file(file))
    bodies = [_text("plain", action.text)] if action.text or not action.html else []
    if action.html:
        bodies.append(multipart("related", [_text("html", action.html), *related], ' type="text/html";'))
    # Outlook looks for an invitation among the alternatives, and other programs among the attachments.
    if invited := next(filter(invitation.is_invitation, action.attachments), None):
        bodies.append(_part(invited, []))
    return multipart("mixed", [multipart("alternative", bodies), *attached])


def _text(subtype: str, text: str) -> Part:
    lines = text.encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not lines.endswith(b"\n"):
        lines += b"\n"
    head = f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
    return [head.encode(), binascii.b2a_qp(lines).replace(b"\n", b"\r\n")]


def _file(file: Attachment) -> Part:
    lines = [";\r\n ".join([f"Content-Disposition: {'inline' if file.inline else 'attachment'}", *_name(file)])]
    if file.content_id:
        lines.append(f"Content-ID: <{file.content_id}>")
    return _part(file, lines)


def _part(file: Attachment, further: list[str]) -> Part:
    content = file.content
    if file.content_type.lower().startswith("message/"):
        encoding = "7bit" if content.isascii() else "8bit"
    else:
        encoding, content = "base64", base64.encodebytes(content).replace(b"\n", b"\r\n")
    lines = [f"Content-Type: {file.content_type}", f"Content-Transfer-Encoding: {encoding}", *further]
    return ["\r\n".join([*lines, "", ""]).encode(), content]


def _name(file: Attachment) -> list[str]:
    name = file.filename
    if not name:
        return []
    if name.isascii() and name.isprintable() and not re.search(r'["\\]|=\?', name):
        return [f'filename="{name}"']
    pieces = [percent_encode(name[at : at + 64], safe="") for at in range(0, len(name), 64)]
    if len(pieces) == 1:
        return [f"filename*=utf-8''{pieces[0]}"]
    pieces[0] = "utf-8''" + pieces[0]
    return [f"filename*{index}*={piece}" for index, piece in enumerate(pieces)]
