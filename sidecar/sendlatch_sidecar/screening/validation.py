"""Refuses an action that could reach the mail server as another email than the one reviewed.

It never rewrites. Each refusal names the field and the cause, and never quotes a body.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import idna

from sendlatch._message import addresses, headers
from sendlatch._message.draft import travels_unencoded
from sendlatch.errors import Invalid, LimitExceeded, quoted
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Mailbox
from sendlatch_sidecar.core.terms import Limits
from sendlatch_sidecar.screening.characters import INVISIBLE

#: The name of a principal, actor or tenant.
NAME = r"[^\W_][\w.@+-]{0,127}"

_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029]")
_ENCODED_WORD = re.compile(r"=\?[^?]*\?[bBqQ]\?.*\?=")
_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")
_PLAIN_LOCAL_PART = re.compile(r"(?=.{1,64}\Z)[A-Za-z0-9_+-]+(?:\.[A-Za-z0-9_+-]+)*")
_ID = r"[!-;=?-~]{1,900}"
_TOKEN = r"[A-Za-z0-9!#$&+.^_-]+"
_MEDIA_TYPE = re.compile(rf'{_TOKEN}/{_TOKEN}(?:; ?(?!(?i:name|boundary)=){_TOKEN}=(?:{_TOKEN}|"[ !#-\[\]-~]*"))*')
_ASCII_WORDS = re.compile(r"[!-~]+(?:[ \t]{1,8}[!-~]+)*")
_MAX_REFERENCES = 1000


def validate(action: EmailAction, limits: Limits, allow_headers: Sequence[str] = ()) -> None:
    count = len(action.to) + len(action.cc) + len(action.bcc)
    shown = len(action.shown_to) + len(action.shown_cc)
    if max(count, len(action.reply_to), shown) > limits.recipients:
        raise LimitExceeded(f"An email may have {limits.recipients} recipients (limits.recipients).")
    if len(action.attachments) > limits.attachments:
        raise LimitExceeded(f"An email may have {limits.attachments} attachments (limits.attachments).")
    if not action.sender.address:
        raise Invalid("sender: an email needs a sender.")
    if not count:
        raise Invalid("to: an email needs a recipient in to, cc or bcc.")
    if not re.fullmatch(NAME, action.actor):
        raise Invalid(f"actor: {quoted(action.actor)} is not an agent's name. Give the agent that will send it.")

    one_line("task", action.task, 256)
    one_line("tool.name", action.tool.name, 256)
    one_line("tool.version", action.tool.version, 256)
    one_line("subject", action.subject, 8192)
    _mailbox("sender", action.sender)
    for field in ("to", "cc", "bcc", "reply_to"):
        for index, mailbox in enumerate(getattr(action, field)):
            _mailbox(f"{field}[{index}]", mailbox)
    for index, attachment in enumerate(action.attachments):
        _attachment(f"attachments[{index}]", attachment)
    _thread(action)
    if shown:
        _shown(action)
    if action.headers or action.dropped_headers:
        _headers(action, allow_headers)


def one_line(field: str, value: str, max_bytes: int) -> None:
    if len(value.encode()) > max_bytes:
        raise LimitExceeded(f"{field}: may be {max_bytes} bytes long.")
    if control := _CONTROL.search(value):
        raise Invalid(f"{field}: has a line break or control character (U+{ord(control[0]):04X}). Remove it.")


def _mailbox(field: str, mailbox: Mailbox) -> None:
    try:
        check_address(mailbox.address)
    except Invalid as fault:
        raise Invalid(f"{field}: {quoted(mailbox.address)} cannot be used: {fault}.") from None
    if mailbox.name:
        # Quoted or encoded, a name and its address must fit a line of 998 bytes.
        _label(f"{field}.name", mailbox.name, 360)


def _shown(action: EmailAction) -> None:
    getting = {address.lower() for address in addresses.recipients(action)}
    for field in ("shown_to", "shown_cc"):
        for index, mailbox in enumerate(getattr(action, field)):
            _mailbox(f"{field}[{index}]", mailbox)
            if mailbox.address.lower() in getting:
                raise Invalid(f"{field}: is for those who get no copy, and {quoted(mailbox.address)} gets one.")


def check_address(address: str) -> None:
    local, at, domain = address.rpartition("@")
    if len(address.encode()) > 254:
        raise Invalid("it is longer than 254 bytes")
    if not at:
        raise Invalid("it has no @")
    if "=?" in address:
        raise Invalid("mail programs decode =? in an address, and would send elsewhere")
    _check_local_part(local)
    _check_domain(domain)


@lru_cache(4096)
def _check_local_part(local: str) -> None:
    if _PLAIN_LOCAL_PART.fullmatch(local):  # Nearly all are, and the library takes a tenth of a Request's time.
        return
    if routing := re.search("[%!@]", local):
        raise Invalid(f"a relay may route on the {routing[0]} before the @")
    if invisible := INVISIBLE.search(local):
        raise Invalid(f"it has the invisible character U+{ord(invisible[0]):04X}")
    if len(local.encode()) > 64:
        raise Invalid("the part before the @ is longer than 64 bytes")
    if not unicodedata.is_normalized("NFC", local):
        raise Invalid("the part before the @ is not in Unicode's composed form (NFC)")
    from email_validator import EmailNotValidError, validate_email  # Its patterns take long to compile.

    try:
        # The domain is checked apart, since this library would refuse an intranet's names.
        validate_email(f"{local}@a.bc", check_deliverability=False)
    except EmailNotValidError as error:
        raise Invalid(str(error).rstrip(".")) from None


@lru_cache(4096)
def _check_domain(domain: str) -> None:
    if not domain.isascii() or domain != domain.lower():
        raise Invalid("its domain must be in lowercase A-labels, as compose() writes it")
    labels = domain.split(".")
    if not all(map(_LABEL.fullmatch, labels)) or labels[-1].isdigit():
        raise Invalid("what follows the @ is not a domain name")
    try:
        for label in labels:
            if label.startswith("xn--"):
                idna.decode(label)
    except UnicodeError:
        raise Invalid("its domain is not a valid international name") from None


def _label(field: str, text: str, max_bytes: int) -> None:
    one_line(field, text, max_bytes)
    if _ENCODED_WORD.search(text):
        raise Invalid(f"{field}: has an encoded word (=?...?=), which mail programs would decode. Write it plainly.")
    if text != text.strip():
        raise Invalid(f"{field}: starts or ends with a space, which mail programs would drop.")


def _attachment(field: str, attachment: Attachment) -> None:
    name, kind = attachment.filename, attachment.content_type
    _label(f"{field}.filename", name, 1024)
    if len(name) > 255 or re.fullmatch('".*"|<.*>', name):
        raise Invalid(f"{field}.filename: may have 255 characters, and no quotes or brackets around it.")
    if len(kind) > 255 or not _MEDIA_TYPE.fullmatch(kind) or kind.lower().startswith("multipart/") or "=?" in kind:
        raise Invalid(f"{field}.content_type: {quoted(kind)} is not a file's type, such as application/pdf.")
    if attachment.content_id and (not re.fullmatch(_ID, attachment.content_id) or "=?" in attachment.content_id):
        raise Invalid(f"{field}.content_id: must be printable ASCII, without spaces, angle brackets or =?.")
    if kind.lower().startswith("message/") and not travels_unencoded(attachment.content):
        raise Invalid(
            f"{field}.content: an attached message needs CRLF line ends and lines of at most 998 bytes. "
            "Otherwise attach it as application/octet-stream."
        )


def _thread(action: EmailAction) -> None:
    parents = action.in_reply_to.split(" ", _MAX_REFERENCES) if action.in_reply_to else []
    own = [action.message_id] if action.message_id else []
    for field, ids in (("in_reply_to", parents), ("references", action.references), ("message_id", own)):
        if len(ids) > _MAX_REFERENCES:
            raise LimitExceeded(f"{field}: may hold {_MAX_REFERENCES} message ids.")
        for message_id in ids:
            if not re.fullmatch(f"<{_ID}>", message_id) or _ENCODED_WORD.search(message_id):
                raise Invalid(f"{field}: {quoted(message_id)} is not a message id, such as <id@example.com>.")


def _headers(action: EmailAction, allow_headers: Sequence[str]) -> None:
    if len(action.headers) + len(action.dropped_headers) > headers.MAX_HEADERS:
        raise LimitExceeded(f"headers: an email may have {headers.MAX_HEADERS}, with those that were dropped.")
    for header in action.dropped_headers:
        if not re.fullmatch("[!-9;-~]{1,100}", header.name):
            raise Invalid(f"dropped_headers: {quoted(header.name)} is not a header's name.")
    seen = set()
    for header in action.headers:
        name, value = header.name, header.value
        if not headers.is_allowed(name, allow_headers):
            allowed = ", ".join([*headers.ALLOWED_HEADERS, *allow_headers])
            advice = "It cannot be allowed." if headers.is_barred(name) else "The tenant's allow_headers can add it."
            raise Invalid(f"headers: {quoted(name)} is not one of {allowed}. {advice}")
        if name.lower() in seen:
            raise Invalid(f"headers: {name} is given twice.")
        seen.add(name.lower())
        _label(f"headers: {name}", value, 4096)
        # Its first word must fit a line of 998 bytes beside its name.
        longest = min(950, 996 - len(name))
        spelt = _ASCII_WORDS.fullmatch(value) or (not value.isascii() and headers.is_free_text(name))
        if not spelt or any(len(word) > longest for word in value.split(" ")):
            kind = "text" if headers.is_free_text(name) else "printable ASCII"
            raise Invalid(f"headers: {name} must be {kind}, in words of at most {longest} characters.")
