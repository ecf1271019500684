"""`compose`: tidies what a program or person gives into an action, before anyone reviews it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sendlatch._message import addresses, invitation
from sendlatch._message.markdown import render
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox, Tool

People = str | Mailbox | Iterable[str | Mailbox]
File = Attachment | os.PathLike[str] | Mapping[str, Any]
Headers = Mapping[str, str] | Iterable[Header | tuple[str, str]]

_UNSENDABLE_LINE = re.compile(rb"\0|\r(?!\n)|(?<!\r)\n|^[^\r\n]{999}", re.MULTILINE)


def compose(
    *,
    sender: str | Mailbox = "",
    to: People = (),
    cc: People = (),
    bcc: People = (),
    reply_to: People = (),
    subject: str = "",
    text: str = "",
    html: str = "",
    markdown: str = "",
    attachments: File | Iterable[File] = (),
    in_reply_to: str = "",
    references: str | Iterable[str] = (),
    headers: Headers = (),
    message_id: str = "",
    shown_to: People = (),
    shown_cc: People = (),
    dropped_headers: Headers = (),
    task: str = "",
    tool: str | Tool | tuple[str, str] | Mapping[str, str] = "",
    tenant: str = "",
    actor: str = "",
    **unknown: object,
) -> EmailAction:
    """Builds an action. The keywords are the field names of `EmailAction`, and None means left out.

    People may be `name@example.com` or `Name <name@example.com>`, several to a string or in a list.
    An attachment is a `Path`, an `Attachment`, or a dict of its fields. Leave tenant and actor blank
    to take them from the token. `markdown` gives both bodies: it is the text, and the HTML is its rendering.
    """
    if unknown:
        known = ", ".join(field.name for field in EmailAction.DESCRIPTOR.fields)
        raise Invalid(f"An email has no field {next(iter(unknown))!r}. Its fields are: {known}.")
    action = EmailAction()

    def put(field: str, value: Any, convert: Callable[[Any, str], Any] = _text) -> None:
        if value is None or value == "" or value == ():
            return
        try:
            one_field: dict[str, Any] = {field: convert(value, field)}
            action.MergeFrom(EmailAction(**one_field))
        except Invalid:
            raise
        except UnicodeError as error:
            raise Invalid(f"{field}: holds a lone surrogate, which is not valid Unicode.") from error
        except (TypeError, ValueError) as error:
            raise Invalid(f"{field}: cannot use this {type(value).__name__}: {error}") from error

    put("tenant", tenant)
    put("task", task)
    put("actor", actor)
    put("tool", tool, _tool)
    put("sender", sender, _sender)
    put("to", to, _people)
    put("cc", cc, _people)
    put("bcc", bcc, _people)
    put("reply_to", reply_to, _people)
    put("subject", subject)
    put("text", text)
    put("html", html)
    if markdown is not None and markdown != "":
        if text or html:
            raise Invalid("markdown: it gives both bodies, so leave out text and html.")
        put("text", _text(markdown, "markdown"))
        action.html = render(markdown)
    put("attachments", attachments, _attachments)
    put("in_reply_to", in_reply_to, lambda value, field: " ".join(_message_ids(value, field)))
    put("references", references, _message_ids)
    put("headers", headers, _headers)
    put("message_id", message_id, lambda value, field: " ".join(_message_ids(value, field)))
    put("shown_to", shown_to, _people)
    put("shown_cc", shown_cc, _people)
    put("dropped_headers", dropped_headers, _headers)
    return action


def travels_unencoded(content: bytes) -> bool:
    """MIME forbids encoding an attached message, so its bytes must be fit for SMTP as they are."""
    return not _UNSENDABLE_LINE.search(content)


def _text(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{field}: expected a string, and got {type(value).__name__}.")
    return value


def _each(value: Any, *single: type) -> Iterable[Any]:
    return [value] if isinstance(value, (str, bytes, Mapping, *single)) else value


def _tool(value: Any, field: str) -> Tool:
    if isinstance(value, Tool):
        return value
    if isinstance(value, Mapping):
        return Tool(**value)
    name, version = (value, "") if isinstance(value, str) else value
    return Tool(name=_text(name, field), version=_text(version, field))


def _sender(value: Any, field: str) -> Mailbox:
    people = _people(value, field)
    if len(people) != 1:
        raise Invalid(f"sender: an email has one sender, and this names {len(people)}.")
    return people[0]


def _people(value: Any, field: str) -> list[Mailbox]:
    people = []
    for item in _each(value, Mailbox):
        if isinstance(item, Mailbox | Mapping):
            box = item if isinstance(item, Mailbox) else Mailbox(**item)
            people.append(Mailbox(name=box.name.strip(), address=addresses.tidy(box.address, field)))
        else:
            people += addresses.parse(_text(item, field), field)
    return people


def _message_ids(value: Any, field: str) -> list[str]:
    ids = []
    for item in (_text(item, field) for item in _each(value)):
        bracketed, words = re.findall(r"<([^<>]*)>", item), item.replace(",", " ").split()
        if not bracketed and len(words) > 1 and not all("@" in word for word in words):
            raise Invalid(f"{field}: {quoted(item)} is not a message id, such as <id@example.com>.")
        ids += [f"<{one.strip()}>" for one in bracketed or words]
    return ids


def _headers(value: Any, field: str) -> list[Header]:
    headers = []
    for item in value.items() if isinstance(value, Mapping) else value:
        header = Header(**item) if isinstance(item, Mapping) else item
        name, text = (header.name, header.value) if isinstance(header, Header) else header
        headers.append(Header(name=_text(name, field).strip(" "), value=_text(text, field).strip(" ")))
    return headers


def _attachments(value: Any, field: str) -> list[Attachment]:
    return [_attachment(item) for item in _each(value, Attachment, os.PathLike)]


def _attachment(item: object) -> Attachment:
    file = Attachment()
    if isinstance(item, Attachment):
        file.CopyFrom(item)
    elif isinstance(item, Mapping):
        file = Attachment(**item)
    elif isinstance(item, os.PathLike):
        path = Path(item)
        try:
            file = Attachment(filename=path.name, content=path.read_bytes())
        except OSError as error:
            raise Invalid(f"attachments: cannot read {path}: {error.strerror}.") from error
    else:
        # A string could come from a model, and must not become a way to read files.
        raise Invalid(f"attachments: expected a pathlib.Path or an Attachment, and got {type(item).__name__}.")
    file.filename = file.filename.strip()
    file.content_id = file.content_id.strip("<> ")
    file.content_type = file.content_type.strip() or _guess_type(file)
    if invitation.is_calendar(file):
        invitation.label(file)
    if file.content_type.lower().startswith("message/"):
        content = file.content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        if travels_unencoded(content):
            file.content = content
        else:
            file.content_type = "application/octet-stream"
            file.filename = file.filename or "message.eml"
    return file


def _guess_type(file: Attachment) -> str:
    if invitation.is_calendar(file) or (not file.filename and file.content.startswith(b"BEGIN:VCALENDAR")):
        return "text/calendar"
    from sendlatch._message.media_types import type_of  # Loads mimetypes, which few programs need.

    return type_of(file.filename)
