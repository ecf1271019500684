"""Whether a receipt is for the email in an .eml file: the one that was submitted, or a copy that was delivered."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice, permutations, product
from typing import Any, Literal

from sendlatch import canonical, compose
from sendlatch._message import addresses
from sendlatch._message.eml import read_message
from sendlatch._message.headers import ALLOWED_HEADERS
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox
from sendlatch_sidecar.audit import delivered
from sendlatch_sidecar.audit.copies import read_copy

Match = Literal["exact", "delivered", "delivered_with_bcc", "rebuilt"]

# Guessing at an original stops after a few seconds.
_MAX_GUESSES = 20_000
_MAX_GUESSED_BYTES = 2**30


def match(source: bytes, claims: dict[str, Any]) -> Match | None:
    """Which of the receipt's claims the message matches."""
    origin = {name: claims[name] for name in ("tenant", "actor", "task", "tool")}
    own_headers = claims.get(delivered.OWN_HEADERS, "").split()
    with suppress(Invalid):  # It refuses some emails that the gate accepts.
        if claims["fingerprint"] in map(canonical.fingerprint, _as_submitted(source, origin, own_headers)):
            return "exact"
    copy, envelope = read_copy(source, own_headers)
    if delivered.WITHOUT_BCC in claims:
        claim: Match = "delivered_with_bcc" if copy.bcc else "delivered"
        return claim if delivered.digests(copy)[claim] == claims[claim] else None
    copy.MergeFrom(compose(**origin))
    guesses = islice(_originals(copy, envelope), min(_MAX_GUESSES, _MAX_GUESSED_BYTES // len(source)))
    return "rebuilt" if claims["fingerprint"] in map(canonical.fingerprint, guesses) else None


def _as_submitted(source: bytes, origin: dict[str, Any], own_headers: Sequence[str]) -> Iterator[EmailAction]:
    """What each way in makes of the message."""
    action = read_message(source, None, origin, own_headers)
    yield action
    action.ClearField("dropped_headers")  # As 0.1.0 read it.
    yield action
    yield read_message(source, addresses.recipients(action), origin, own_headers)


def _originals(copy: EmailAction, envelope: Sequence[str]) -> Iterator[EmailAction]:
    """Emails that would arrive as `copy`, for a receipt that has only the fingerprint. It becomes each in turn."""
    shown = addresses.recipients(copy)
    hidden = [Mailbox(address=address) for address in envelope if address not in shown]
    blind = [list(copy.bcc), *([hidden] if hidden and not copy.bcc else [])]
    files = [_with_crlf(file) for file in copy.attachments]
    texts, pages, has_html = _bodies(copy.text), _bodies(copy.html), bool(copy.html)
    for headers in _header_lists([(header.name, header.value) for header in copy.headers]):
        _replace(copy.headers, [Header(name=name, value=value) for name, value in headers])
        for order in _orders(files, has_html):
            _replace(copy.attachments, order)
            for copy.text, copy.html, bcc in product(texts, pages, blind):
                _replace(copy.bcc, bcc)
                yield copy


def _replace(repeated: Any, items: Sequence[object]) -> None:
    del repeated[:]
    repeated.extend(items)


def _header_lists(headers: list[tuple[str, str]]) -> Iterator[Sequence[tuple[str, str]]]:
    """As they stand, and then in their usual spelling and any order."""
    yield headers
    usual = {name.lower(): name for name in ALLOWED_HEADERS}
    yield from permutations([(usual[name.lower()], value) for name, value in headers]) if headers else ()


def _bodies(body: str) -> list[str]:
    """Sending ends a body with a newline, and makes its line ends alike."""
    if not body:
        return [""]
    endings = (body.removesuffix("\n"), body, body.removesuffix("\n\n"))
    spelt = [text.replace("\n", end) for end in ("\n", "\r\n", "\r") for text in endings]
    return list(dict.fromkeys(spelt))


def _with_crlf(file: Attachment) -> Attachment:
    sent = Attachment()
    sent.CopyFrom(file)
    if file.content_type.lower().startswith("message/"):
        sent.content = file.content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return sent


def _orders(files: list[Attachment], has_html: bool) -> Iterator[list[Attachment]]:
    """Sending moves inline images ahead of the other files, and keeps the order within each kind."""
    images = [file for file in files if has_html and file.inline and file.content_id]
    others = [file for file in files if not (has_html and file.inline and file.content_id)]
    yield [*others, *images]
    for places in combinations(range(len(files)), len(images)):
        image, other = iter(images), iter(others)
        yield [next(image if at in places else other) for at in range(len(files))]
