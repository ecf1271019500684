"""Makes one email of the model's arguments and the developer's settings."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sendlatch import canonical
from sendlatch._message import markdown as rendering
from sendlatch._message.draft import compose
from sendlatch._message.reply import compose_reply
from sendlatch._wire.arguments import context_items
from sendlatch.errors import Invalid, LimitExceeded, quoted
from sendlatch.integrations import _arguments as read
from sendlatch.integrations._files import Files
from sendlatch.v1.action_pb2 import Attachment, EmailAction

NAME = "send_email"
_VERSION = "1"
_PEOPLE = ("to", "cc", "bcc")
_THREAD = ("in_reply_to", "references")
_OF_THE_EMAIL = (*_PEOPLE, *_THREAD, "subject", "body", "attachments")


class Drafter:
    """The settings of one run, which `EmailTool` describes. A mistake in them is raised here, and not to the model."""

    def __init__(
        self,
        sender: str = "",
        task: str = "",
        signature: str = "",
        attachments: Any = (),
        attachments_from: Any = (),
        replying_to: Any = None,
        context: Any = (),
        markdown: bool = True,
        quote: bool = True,
    ) -> None:
        if isinstance(attachments, Mapping) and "content" not in attachments:
            attachments = [{"filename": name, "content": content} for name, content in attachments.items()]
        self._always = compose(attachments=attachments).attachments
        self._base = compose(sender=sender, task=task, tool=(NAME, _VERSION))
        if not self._base.sender.address:
            raise Invalid("sender: give the address that the agent's emails come from.")
        if not isinstance(signature, str):
            raise Invalid(f"signature: expected a string, and got {type(signature).__name__}.")
        self.task, self.files = self._base.task, Files(attachments_from)
        self._signature, self._markdown, self._quote = signature.strip(), markdown, quote
        if markdown:
            rendering.render("")  # Shows at once that the extra is missing.
        self._original, self._reply = b"", None
        if replying_to:
            saved = replying_to.encode("utf-8", "surrogateescape") if isinstance(replying_to, str) else replying_to
            try:
                self._reply = compose_reply(saved, sender=sender, quote=False)
            except Invalid as error:
                raise Invalid(f"replying_to: {error}") from error
            # Read once, so that the quote and the reviewer's copy cannot differ.
            self._original = context_items(saved)[0].email
        #: Its emails hold more than the model's arguments and a signature.
        self.adds_content = bool(self._always or self._reply)
        #: Tells one original from another.
        self.answering = canonical.fingerprint(self._reply) if self._reply else ""
        items = context_items(self._original or None) + context_items(context)
        self.context = [item.email if item.HasField("email") else item.text for item in items]

    def action(self, given: Mapping[str, Any], files: list[Attachment] | None = None) -> EmailAction:
        """`files` stands in for those that the model named."""
        known = [name for name in _OF_THE_EMAIL if name != "attachments" or self.files or self._always]
        for name in sorted(given.keys() - {*known, "send_at"}):
            if not read.is_nothing(given[name]):
                raise Invalid(f"{quoted(name)} is not an argument. Use {', '.join(known)} and note.")
        body = self._signed(read.body(given.get("body")))
        fields: dict[str, Any] = {name: read.people(given.get(name), name) for name in _PEOPLE}
        fields |= {"subject": read.subject(given.get("subject")), "markdown" if self._markdown else "text": body}
        recipients = [box.address.lower() for name in _PEOPLE for box in fields[name]]
        fields["attachments"] = [*self._always, *(self.named_files(given) if files is None else files)]
        if self._is_reply(fields):
            action = self._as_reply({name: value for name, value in fields.items() if value})
        elif not recipients:
            raise Invalid('to: give at least one recipient, such as ["ann@example.com"].')
        elif not fields["subject"]:
            raise Invalid("subject: give one line of text. It may not be blank.")
        else:
            parents, thread = (read.message_ids(given.get(name), name, recipients) for name in _THREAD)
            action = compose(in_reply_to=" ".join(parents), references=list(dict.fromkeys(thread + parents)), **fields)
        if self._markdown:
            action.text = rendering.plain_text(action.text, action.html)
        action.MergeFrom(self._base)
        return action

    def as_plain_text(self, given: Mapping[str, Any], files: list[Attachment] | None = None) -> EmailAction | None:
        """The email that 0.1.0 made of these arguments, if it made one. A grant for it may be waiting, or have gone."""
        fields = {name: given[name] for name in (*_PEOPLE, *_THREAD, "subject") if name in given}
        try:
            named = self.named_files(given) if files is None else files
            action = compose(text=given.get("body", ""), attachments=named, **fields)
        except (Invalid, LimitExceeded):
            return None
        if action.in_reply_to and action.in_reply_to not in action.references:
            action.references.extend(action.in_reply_to.split(" "))
        action.MergeFrom(self._base)
        return action

    def files_of(self, earlier: EmailAction, given: Mapping[str, Any]) -> list[Attachment] | None:
        """The earlier email's copies of the files that the model named, if it has just those."""
        wanted = [Path(name).name for name in self._names(given)]
        copies = [file for file in earlier.attachments if file.filename not in {one.filename for one in self._always}]
        return copies if wanted == [Path(file.filename).name for file in copies] else None

    def _names(self, given: Mapping[str, Any]) -> list[str]:
        attached = {file.filename for file in self._always}
        return [name for name in read.file_names(given.get("attachments")) if name not in attached]

    def named_files(self, given: Mapping[str, Any]) -> list[Any]:
        return [self.files.find(name) for name in self._names(given)]

    def _signed(self, body: str) -> str:
        if not self._signature or f"\n{body.rstrip()}".endswith(f"\n{self._signature}"):
            return body
        return f"{body.rstrip()}\n\n{self._signature}"

    def _is_reply(self, fields: Mapping[str, Any]) -> bool:
        """An email that goes only to others is a new one, so that they are not sent a quote of the original."""
        if self._reply is None:
            return False
        from sendlatch._message.mime_reader import reading

        party = {box.address.lower() for box in self._reply.to}
        for header in ("From", "To", "Cc"):
            with suppress(Invalid), reading(self._original) as message:
                party |= {box.address.lower() for box in compose(to=message.people(header)).to}
        party.discard(self._base.sender.address.lower())
        if not fields["to"]:
            return bool(self._reply.to)
        return any(box.address.lower() in party for box in fields["to"] + fields["cc"])

    def _as_reply(self, fields: dict[str, Any]) -> EmailAction:
        if self._quote:
            # The model cannot mend an original that is too tangled to quote, and the reviewer still has it as context.
            with suppress(Invalid, LimitExceeded):
                return compose_reply(self._original, **fields)
        return compose_reply(self._original, quote=False, **fields)
