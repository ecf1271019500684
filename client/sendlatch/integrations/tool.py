"""What the send_email tool does, and what it tells the model, in every framework."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch._message.draft import compose
from sendlatch._wire.client import Client
from sendlatch._wire.steps import TRANSIENT
from sendlatch.errors import Conflict, Invalid, LimitExceeded, NotFound, SendlatchError, quoted
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction, Mailbox
from sendlatch.v1.gate_pb2 import GetRequest

NAME = "send_email"
_VERSION = "1"
_MAX_FILE_BYTES = 40 * 2**20
_MAX_QUOTED_CHARACTERS = 2000

_STRINGS = {"type": "array", "items": {"type": "string"}}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "to": _STRINGS | {"description": "Recipients, each as name@example.com or Name <name@example.com>."},
    "subject": {"type": "string", "description": "One line."},
    "body": {"type": "string", "description": "The finished email in plain text, with no placeholders."},
    "cc": _STRINGS | {"description": "Who gets a copy."},
    "bcc": _STRINGS | {"description": "Who gets a hidden copy."},
    "in_reply_to": {"type": "string", "description": "For a reply: the Message-ID of the email that it answers."},
    "references": _STRINGS | {"description": "For a reply: the References of the email that it answers."},
    "attachments": _STRINGS | {"description": "Names of files to attach."},
    "note": {"type": "string", "description": "Why you are sending it. Only the reviewer reads this."},
}


class Answer(NamedTuple):
    #: For the model. It starts with one word in capitals.
    text: str
    grant: Grant | None = None

    @property
    def waiting(self) -> bool:
        """A person has yet to decide."""
        return self.grant is not None and self.grant.state is State.PENDING


class EmailTool:
    description = (
        "Send an email. A person reviews it first, and may edit or reject it. Call this once for each email: "
        "it is sent on approval with nothing more from you. The answer says what happened and what to do."
    )

    def __init__(
        self,
        *,
        sender: str,
        task: str = "",
        attachments_from: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
        client: Client | None = None,
        delivery_wait: float = 10.0,
    ) -> None:
        """These are the developer's, never the model's. Tenant and actor come from the client's token.

        Files can be attached only from the folders in `attachments_from`. Once an email is approved, the
        tool waits up to `delivery_wait` seconds to learn whether it went.
        """
        self._base = compose(sender=sender, task=task, tool=(NAME, _VERSION))
        if not self._base.sender.address:
            raise Invalid("sender: give the address that the agent's emails come from.")
        one = isinstance(attachments_from, str | os.PathLike)
        named: Any = [attachments_from] if one else attachments_from
        self._folders = [Path(folder).expanduser().resolve() for folder in named]
        for folder in self._folders:
            if not folder.is_dir():
                raise Invalid(f"attachments_from: {folder} is not a folder.")
        self.client = client or Client()
        self._delivery_wait = delivery_wait
        properties = {name: value for name, value in _PARAMETERS.items() if name != "attachments" or self._folders}
        #: The JSON Schema of the arguments.
        self.schema: dict[str, Any] = {
            "type": "object",
            "properties": properties,
            "required": ["to", "subject", "body"],
            "additionalProperties": False,
        }

    def send(self, call_id: str, arguments: Mapping[str, Any], wait: float = 0) -> Answer:
        """Safe to repeat, with the same call id or a new one. `wait` is how long to wait for a reviewer."""

        def ask() -> Answer:
            key = self._key(call_id) if call_id else None
            earlier = self._grant_with_key(key) if key else None
            if earlier and earlier.state is State.EXPIRED:
                return self._follow(earlier, 0)  # A rerun of the step is not the model asking again.
            try:
                action = self._action(arguments)
            except Invalid:
                if earlier:  # Its attachment has gone since, which does not undo the request.
                    return self._follow(earlier, wait)
                raise
            try:
                grant = self.client.request(action, key, arguments.get("note") or "", send=True, merge=True)
            except Conflict as conflict:
                return self._conflict(action, conflict)
            return self._follow(grant, wait)

        return _answer_errors(ask)

    def check(self, grant_id: str, wait: float = 0) -> Answer:
        return _answer_errors(lambda: self._follow(self.client.get(grant_id), wait))

    def withdraw(self, grant_id: str) -> Answer:
        def revoke() -> Answer:
            grant = self.client.revoke(grant_id, "The agent withdrew it.")
            if grant.state is State.CONSUMED:
                return Answer("TOO LATE, perhaps: it is being sent now. Check it shortly, and do not resend.", grant)
            return Answer(_describe(grant), grant)

        return _answer_errors(revoke)

    def _key(self, call_id: str) -> str:
        return "call:" + hashlib.sha256(f"{self._base.task} {call_id}".encode()).hexdigest()

    def _grant_with_key(self, key: str) -> Grant | None:
        """The grant that this tool call asked for on an earlier run, or the edit that replaced it."""
        try:
            return self.client.wait(self.client.call(GetRequest(key=key, omit_action=True)).grant.id, 0)
        except NotFound:
            return None

    def _follow(self, asked: Grant, wait: float) -> Answer:
        grant = asked
        if grant.state in (State.PENDING, State.SUPERSEDED):
            grant = self.client.wait(grant.id, wait)
        if grant.state in (State.APPROVED, State.CONSUMED):
            grant = self.client.wait(grant.id, self._delivery_wait)
        text = _describe(grant)
        if asked.duplicate and grant.state is State.SENT:
            text += " It went once, and this call made no second copy."
        if grant.id != asked.id:
            text += " A reviewer edited it, and their version replaced yours. Do not send your original."
            if not grant.purged and not asked.purged:
                text += _edits(asked.action, grant.action)
        return Answer(text, grant)

    def _conflict(self, action: EmailAction, conflict: Conflict) -> Answer:
        earlier = self.client.get(conflict.grant_id)
        action.tenant, action.actor = earlier.tenant, earlier.actor
        fields = [] if earlier.purged else canonical.changed_fields(earlier.action, action)
        if not fields:
            raise conflict
        return Answer(
            f"CHANGED: this version was not sent. It differs in {', '.join(map(_argument, fields))} from the "
            f"email that this call first asked for. As for that one: {self._follow(earlier, 0).text}"
        )

    def _action(self, arguments: Mapping[str, Any]) -> EmailAction:
        given = {name: value for name, value in arguments.items() if value not in (None, "", [])}
        if unknown := given.keys() - self.schema["properties"].keys():
            raise Invalid(f"{quoted(min(unknown))} is not an argument. Use {', '.join(self.schema['properties'])}.")
        given.pop("note", None)
        files = given.pop("attachments", [])
        files = map(self._file, files if isinstance(files, list) else [files])
        action = compose(text=given.pop("body", ""), attachments=list(files), **given)
        if action.in_reply_to and action.in_reply_to not in action.references:
            action.references.extend(action.in_reply_to.split(" "))
        action.MergeFrom(self._base)
        return action

    def _file(self, name: object) -> Path:
        for folder in self._folders if isinstance(name, str) else ():
            try:
                path = (folder / str(name)).resolve()  # So that a link or .. cannot lead out of the folder.
                if path.is_relative_to(folder) and path.is_file():
                    if path.stat().st_size > _MAX_FILE_BYTES:
                        raise LimitExceeded(f"attachments: {quoted(path.name)} is over 40 MiB.")
                    return path
            except (OSError, ValueError, RuntimeError):
                continue
        raise Invalid(f"attachments: there is no file {quoted(str(name))} in the folders that you may attach from.")


def _answer_errors(call: Callable[[], Answer]) -> Answer:
    """Runs a call, and tells the model of an error in place of raising it."""
    try:
        return call()
    except (Invalid, LimitExceeded, NotFound) as error:
        problem = str(error).replace("text:", "body:", 1) if str(error).startswith("text:") else error
        return Answer(f"INVALID: this call did nothing. Fix this and call again. {problem}")
    except TRANSIENT:
        return Answer(
            "UNAVAILABLE: the email gate did not answer, and may or may not have this request. Call again later "
            "with exactly the same arguments, which cannot make a second copy. Do not reword the email."
        )
    except SendlatchError as error:
        return Answer(f"ERROR: the email gate is not set up for this, and you cannot fix it. Tell the user: {error}")


def _describe(grant: Grant) -> str:
    reason = grant.reason or "none was given"
    link = f" The reviewer can open it at {grant.review_url}" if grant.review_url else ""
    unknown = "UNKNOWN: it may or may not have been sent. Do not send it again; a person will find out."
    if grant.possibly_sent and grant.state not in (State.PENDING, State.APPROVED, State.CONSUMED):
        return f"{unknown} (Email {grant.id})"
    on_its_way = "APPROVED: it will be sent with nothing more from you. Do not send it again."
    words = {
        State.PENDING: "WAITING for a person to review it. It has not been sent or rejected, and will be sent once "
        f"approved, with nothing more from you. Do not ask again or reword it.{link}",
        State.APPROVED: on_its_way,
        State.CONSUMED: on_its_way,
        State.SENT: "SENT: the mail server accepted it. Do not send it again.",
        State.FAILED: f"FAILED: nobody got it. Send a new one only if you can fix the cause: {reason}",
        State.REJECTED: f"REJECTED: it was not sent. Do not send it again unchanged. Reason: {reason}",
        State.REVOKED: f"WITHDRAWN: it was not sent, and will not be. Reason: {reason}",
        State.EXPIRED: "EXPIRED: its time ran out, and it was not sent. If it is still needed, you may ask again.",
    }
    return f"{words.get(grant.state, unknown)} (Email {grant.id})"


def _edits(asked: EmailAction, sent: EmailAction) -> str:
    lines = []
    for field in canonical.changed_fields(asked, sent):
        value = getattr(sent, field)
        items = [value] if isinstance(value, str) or hasattr(value, "DESCRIPTOR") else value
        shown = (addresses.display(i) if isinstance(i, Mailbox) else getattr(i, "filename", str(i)) for i in items)
        lines.append(f"\n{_argument(field)} is now: {', '.join(shown)[:_MAX_QUOTED_CHARACTERS] or '(empty)'}")
    return "".join(lines)


def _argument(field: str) -> str:
    return "body" if field == "text" else field
