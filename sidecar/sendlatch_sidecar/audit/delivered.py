"""Digests of an email as it arrives: the fingerprints of a normal form that delivery and saving do not change.

Receipts and events hold them, so the normal form is a stored format. docs/audit.md specifies it.
"""

from collections.abc import Iterable

from sendlatch import canonical
from sendlatch._message import invitation
from sendlatch._message.headers import is_allowed
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox

WITHOUT_BCC, WITH_BCC, OWN_HEADERS = CLAIMS = "delivered", "delivered_with_bcc", "own_headers"


def digests(action: EmailAction) -> dict[str, str]:
    normal = _normal_form(action)
    without = canonical.fingerprint(normal)
    normal.bcc.extend(_people(Mailbox(address=box.address) for box in action.bcc))
    claims = {WITHOUT_BCC: without, WITH_BCC: canonical.fingerprint(normal) if normal.bcc else without}
    # Without their names, a tenant's own headers could not be told from those that mail servers add.
    if own := [header.name for header in normal.headers if not is_allowed(header.name)]:
        claims[OWN_HEADERS] = " ".join(own)
    return claims


def _normal_form(action: EmailAction) -> EmailAction:
    headers = sorted((header.name.lower(), _value(header.value)) for header in action.headers)
    return EmailAction(
        sender=_people([action.sender])[0],
        to=_people([*action.to, *action.shown_to]),
        cc=_people([*action.cc, *action.shown_cc]),
        reply_to=_people(action.reply_to),
        subject=_spaced(action.subject),
        text=_lines(action.text.encode()).decode(),
        html=_lines(action.html.encode()).decode(),
        attachments=sorted(
            map(normal_file, action.attachments),
            key=lambda file: (file.filename, file.content_type, file.content, file.content_id, file.inline),
        ),
        in_reply_to=_spaced(action.in_reply_to),
        references=action.references,
        headers=[Header(name=name, value=value) for name, value in headers],
    )


def normal_file(file: Attachment) -> Attachment:
    kind = invitation.media_type(file)
    parameters = sorted(
        f"; {name}={_unquoted(value).lower()}"
        for name, value in invitation.parameters(file).items()
        if name.partition("*")[0] != "name"
    )
    return Attachment(
        filename=_spaced(file.filename),
        content_type=kind + "".join(parameters),
        # An attached email is not encoded, so it takes the line ends of the file that it is saved in.
        content=_lines(file.content) if kind.startswith("message/") else file.content,
        content_id=file.content_id,
        inline=file.inline,
    )


def _people(boxes: Iterable[Mailbox]) -> list[Mailbox]:
    # A name loses its spaces, since parsers disagree about those between encoded words.
    people = {(box.address, "".join(box.name.split())) for box in boxes}
    return [Mailbox(name=name, address=address) for address, name in sorted(people)]


def _value(text: str) -> str:
    # One that is sent as encoded words loses its spaces, as a name does.
    return _spaced(text) if text.isascii() else "".join(text.split())


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _lines(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\n")


def _unquoted(value: str) -> str:
    return value.strip().strip('"')
