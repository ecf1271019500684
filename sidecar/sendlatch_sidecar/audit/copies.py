"""Reads a delivered copy as it stands. Unlike `from_eml`, it tidies nothing and leaves no part out."""

import email.errors
import email.policy
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sendlatch._message import addresses, invitation
from sendlatch._message.header_text import decoded
from sendlatch._message.headers import is_allowed
from sendlatch._message.mime_reader import SavedMessage, reading
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import Attachment, EmailAction, Header, Mailbox
from sendlatch_sidecar.audit.delivered import normal_file

_ENVELOPE_HEADERS = ("X-Envelope-To", "Envelope-To", "X-RcptTo", "X-Original-To", "Delivered-To")
_BODIES = {"text/plain": "text", "text/html": "html"}


def read_copy(source: bytes, own_headers: Sequence[str] = ()) -> tuple[EmailAction, list[str]]:
    """The email, and the recipients that mail servers have noted in it."""
    with reading(source):
        message = _Part(source)
        return message.action(own_headers), message.envelope()


class _Part(SavedMessage):
    def action(self, own_headers: Sequence[str]) -> EmailAction:
        senders = self._mailboxes("From")
        if len(senders) != 1 or len(set(self.values("Subject"))) > 1:
            raise Invalid("The message must have one sender and at most one Subject.")
        names = dict.fromkeys(name for name, _ in self._message.raw_items() if is_allowed(name, own_headers))
        action = EmailAction(
            sender=senders[0],
            to=self._mailboxes("To"),
            cc=self._mailboxes("Cc"),
            bcc=self._mailboxes("Bcc"),
            reply_to=self._mailboxes("Reply-To"),
            subject=str(_parsed("Subject", self.header("Subject"))),
            in_reply_to=" ".join(self.values("In-Reply-To")),
            references=" ".join(self.values("References")).split(),
            headers=[Header(name=name, value=decoded(name, value)) for name in names for value in self.values(name)],
        )
        self._add_parts(action)
        return action

    def envelope(self) -> list[str]:
        noted = (value.replace(",", " ").split() for name in _ENVELOPE_HEADERS for value in self.values(name))
        return list(dict.fromkeys(address.strip("<>") for some in noted for address in some))

    def _mailboxes(self, name: str) -> list[Mailbox]:
        headers = [_parsed(name, value) for value in self.values(name)]
        if any(isinstance(defect, email.errors.InvalidHeaderDefect) for one in headers for defect in one.defects):
            raise Invalid(f"The {name} header is not a clear list of addresses.")
        # Mail programs show these, and no approved email has any.
        for value in (re.sub(addresses.QUOTED_STRING, "", value) for value in self.values(name)):
            if re.search("[(:]", value) and not re.fullmatch(r"(?i)undisclosed[- ]recipients: ?;", value):
                raise Invalid(f"The {name} header has a comment or a group, which the email that was sent did not.")
        return [
            Mailbox(name=person.display_name, address=addresses.tidy(f"{person.username}@{person.domain}", name))
            for header in headers
            for person in header.addresses
        ]

    def _add_parts(self, action: EmailAction) -> None:
        bodies: dict[str, str] = {}
        alternatives: list[Attachment] = []
        for part, is_alternative in self._leaves(is_alternative=False):
            # Text that is attached inline and has no name differs from a body only by its place.
            in_place = is_alternative or not bodies or not part.header("Content-Disposition")
            if part.is_body() and part.kind not in bodies and in_place:
                bodies[part.kind] = part.text()
            elif is_alternative and not part.header("Content-Disposition") and invitation.is_calendar(part.file()):
                alternatives.append(part.file())
            elif is_alternative:
                raise Invalid(f"The message has a further alternative ({part.kind}), which a reader may get instead.")
            else:
                action.attachments.append(part.file())
        if (len(bodies) > 1 and not all(bodies.values())) or bodies.get("text/html") == "":
            raise Invalid("The message has an empty alternative, which a reader may get instead.")
        for kind, body in bodies.items():
            setattr(action, _BODIES[kind], body)
        # An invitation is sent twice. One that differs from its file counts as a further attachment.
        calendars = {_substance(file) for file in action.attachments if invitation.is_calendar(file)}
        action.attachments.extend(file for file in alternatives if _substance(file) not in calendars)

    def _leaves(self, is_alternative: bool) -> Iterator[tuple["_Part", bool]]:
        if not self.kind.startswith("multipart/"):
            yield self, is_alternative
            return
        for index, piece in enumerate(self.pieces()):
            first_of_related = is_alternative and self.kind == "multipart/related" and index == 0
            yield from _Part(piece, self._depth + 1)._leaves(self.kind == "multipart/alternative" or first_of_related)

    def file(self) -> Attachment:
        return Attachment(
            filename=self._filename(),
            content_type=self.header("Content-Type") or self.kind,
            content=self._bytes(),
            content_id=self.header("Content-ID").strip("<>"),
            inline=self._disposition() == "inline",
        )

    def _filename(self) -> str:
        return self._message.get_filename("")


def _substance(file: Attachment) -> tuple[str, bytes]:
    return normal_file(file).content_type, file.content


def _parsed(name: str, value: str) -> Any:
    return email.policy.default.header_factory(name, value)
