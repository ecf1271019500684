"""What the send_email tool does, and what it tells the model, in every framework."""

import hashlib
import json
import os
import time
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from sendlatch import canonical
from sendlatch._message import addresses
from sendlatch._message.draft import compose
from sendlatch._wire.client import Client
from sendlatch._wire.steps import TRANSIENT
from sendlatch.errors import Conflict, Invalid, LimitExceeded, NotFound, SendlatchError, Stale, quoted
from sendlatch.grant import Grant, State
from sendlatch.v1.action_pb2 import EmailAction, Mailbox
from sendlatch.v1.gate_pb2 import GetRequest

NAME = "send_email"
_VERSION = "1"
_MAX_FILE_BYTES = 40 * 2**20
_MAX_QUOTED_CHARACTERS = 2000
_MAX_CLOCK_SKEW = timedelta(minutes=5)
_ENDED_UNSENT = (State.FAILED, State.REVOKED, State.EXPIRED)
# Kept as the grant's reason, which is how a later call knows of it.
_DECLINED = "The application rejected the call:"
# Letters and symbols that are drawn as nothing.
_BLANKS = "\u115f\u1160\u2800\u3164\uffa0\ufffc\U0001d159"
# Where Unicode adds emoji and ideographs, which this Python may not know yet.
_PICTURES = range(0x1F000, 0x40000)

_STRINGS = {"type": "array", "items": {"type": "string"}}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "to": _STRINGS | {"description": "Recipients, each as name@example.com or Name <name@example.com>."},
    "subject": {"type": "string", "description": "One line."},
    "body": {"type": "string", "description": "The finished email in plain text, with no placeholders. Never blank."},
    "cc": _STRINGS | {"description": "Who gets a copy."},
    "bcc": _STRINGS | {"description": "Who gets a hidden copy."},
    "in_reply_to": {"type": "string", "description": "For a reply: the Message-ID of the email that it answers."},
    "references": _STRINGS | {"description": "For a reply: the References of the email that it answers."},
    "attachments": _STRINGS | {"description": "Names of files to attach."},
    "note": {"type": "string", "description": "Why you are sending it. Only the reviewer reads this."},
    "revises": {"type": "string", "description": "Only after a REDRAFT answer: the id that it gave."},
    "ask_again": {
        "type": "boolean",
        "description": "Only to repeat on purpose an email that was SENT or REJECTED. A person always reviews it, "
        "and is told that you asked again. Say why in note.",
    },
}


class _NoSuchFile(Invalid):
    pass


class OldCall(NamedTuple):
    """How to find a request that 0.1.0 filed, whose key held only a call id that others may have used."""

    id: str
    #: When this step began. A request made since is the step's own.
    since: datetime | None = None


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
        "Send an email. A person reviews it first, and may edit it, reject it or ask for a redraft. Call this once for "
        "each email: it is sent on approval with nothing more from you. The answer says what happened and what to do."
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

    def send(
        self, call_id: str, arguments: Mapping[str, Any], wait: float = 0, *, step: str = "", old: OldCall | None = None
    ) -> Answer:
        """Safe to repeat. `wait` is how long to wait for a reviewer.

        Call ids get reused, so an id alone does not show a rerun. `step` names this step of this run, and stays
        the same only when it is rerun. Without one, a rerun has the same id and the same arguments.
        """

        def ask() -> Answer:
            if not isinstance(arguments, Mapping):
                raise Invalid("Give the arguments as one JSON object.")
            given = {name: value for name, value in arguments.items() if value not in (None, "", [])}
            note, again = given.pop("note", ""), given.pop("ask_again", False)
            revises = given.pop("revises", None)
            if not isinstance(again, bool):
                raise Invalid("ask_again: give true or false.")
            keys = self._keys(call_id, step or ([given, again] if call_id else os.urandom(16).hex()))
            found = self._grants_with_keys(keys) if step or call_id else []
            earlier = found[-1] if found else None
            if not earlier and not again and (call := old if step else old or OldCall(call_id)):
                earlier = self._old_grant(call, given)
            if earlier:
                answer = self._rerun(earlier, given, wait)
                if not step and not again and _may_retry(earlier):
                    return answer._replace(text=f"{answer.text} This call repeats that one. To retry, set ask_again.")
                return answer
            action = self._action(given)
            try:
                grant = self._request(action, keys, note, again, revises)
            except Conflict as conflict:
                if not self._differences(earlier := self.client.get(conflict.grant_id), given):
                    raise
                return self._rerun(earlier, given, wait)
            return self._follow(grant, wait)

        return _answer_errors(ask)

    def check(self, grant_id: str, wait: float = 0) -> Answer:
        return _answer_errors(lambda: self._follow(self.client.get(grant_id), wait))

    def withdraw(self, grant_id: str, reason: str = "The agent withdrew it.") -> Answer:
        def revoke() -> Answer:
            grant = self.client.revoke(grant_id, " ".join(reason.split())[:500])
            return Answer(_describe(grant), grant)

        return _answer_errors(revoke)

    def take_back(self, call_id: str, step: str, grant_id: str, reason: str) -> Answer:
        """Withdraws a step's email, unless the step only joined the request of another call."""

        def revoke_own() -> Answer:
            merged = False
            with suppress(NotFound):
                for key in self._keys(call_id, step):
                    merged = self.client.call(GetRequest(key=key, omit_action=True)).merged
            if not merged:
                return self.withdraw(grant_id, reason)
            grant = self.client.wait(grant_id, 0)
            untouched = "Another call had asked for the same email first, and this call did not withdraw it."
            return Answer(f"{_describe(grant)} {untouched} Do not repeat this call. {reason}", grant)

        return _answer_errors(revoke_own)

    def decline(self, call_id: str, step: str, grant_id: str, reason: str) -> Answer:
        """`take_back`, for a no from the application. As after a rejection, a plain repeat gets the same answer."""
        return self.take_back(call_id, step, grant_id, f"{_DECLINED} {reason}")

    def check_old(self, call_id: str, wait: float = 0) -> Answer:
        """`check`, for the request that 0.1.0 filed for a call."""
        return _answer_errors(lambda: self._follow(self._get_by_key(self._key(call_id)), wait))

    def _key(self, call_id: str) -> str:
        return "call:" + hashlib.sha256(f"{self._base.task} {call_id}".encode()).hexdigest()

    def _keys(self, call_id: str, step: object) -> list[str]:
        """One for the call's request, and one for its retry if that meets a grant that has ended."""
        first = self._key(json.dumps([step, call_id], sort_keys=True, default=str))
        return [first, f"{first}:1"]

    def _request(self, action: EmailAction, keys: list[str], note: str, again: bool, revises: str | None) -> Grant:
        """Makes a grant or joins one. It sees an ended grant before it retries, since a no must stand."""
        request = partial(self.client.request, action, note=note, send=True, merge=True, review=again, revises=revises)
        grant = request(keys[0])
        if grant.duplicate and _may_retry(self._wait(grant, 0) if grant.superseded_by else grant):
            return request(keys[1], retry=True)
        return grant

    def _grants_with_keys(self, keys: list[str]) -> list[Grant]:
        return list(filter(None, takewhile(bool, map(self._grant_with_key, keys))))

    def _get_by_key(self, key: str) -> Grant:
        found = self.client.call(GetRequest(key=key, omit_action=True)).grant
        return Grant(found, lambda: self.client.get(found.id).action)

    def _grant_with_key(self, key: str) -> Grant | None:
        try:
            grant = self._get_by_key(key)
        except NotFound:
            return None
        grant.duplicate = True
        return grant

    def _old_grant(self, call: OldCall, given: Mapping[str, Any]) -> Grant | None:
        grant = self._grant_with_key(self._key(call.id)) if call.id else None
        if grant is None or (call.since and grant.create_time >= call.since):
            return grant
        if call.since and grant.create_time < call.since - _MAX_CLOCK_SKEW:
            return None
        return None if self._differences(grant, given) else grant

    def _rerun(self, earlier: Grant, given: Mapping[str, Any], wait: float) -> Answer:
        """A rerun is not the model asking again, so it files nothing, whatever became of the first."""
        if difference := self._differences(earlier, given):
            return Answer(
                f"CHANGED: this version was not sent. {difference} "
                f"As for the email that this call first asked for: {self._follow(earlier, 0).text}"
            )
        return self._follow(earlier, wait)

    def _differences(self, earlier: Grant, given: Mapping[str, Any]) -> str | None:
        """How these arguments differ from the email that a grant is for, in words for the model."""
        try:
            try:
                action = self._action(given)
            except _NoSuchFile:
                # A file that has gone since does not undo the request.
                action = self._action({name: value for name, value in given.items() if name != "attachments"})
                names = [Path(str(name)).name for name in _listed(given["attachments"])]
                if earlier.purged or names != [file.filename for file in earlier.action.attachments]:
                    raise
                action.attachments.extend(earlier.action.attachments)
        except (Invalid, LimitExceeded) as error:
            return f"It is invalid. {_problem(error)}"
        action.tenant, action.actor = earlier.tenant, earlier.actor
        if canonical.fingerprint(action) == earlier.fingerprint:
            return None
        fields = ["content"]
        if not earlier.purged:
            with suppress(SendlatchError):
                fields = list(canonical.changed_fields(earlier.action, action))
        return f"It differs in {', '.join(map(_argument, fields))}."

    def _wait(self, known: Grant, timeout: float) -> Grant:
        """Never raises: the email is filed, and an error in following it must not be told as if it were not."""
        try:
            return self.client.wait(known.id, timeout)
        except SendlatchError:
            time.sleep(min(timeout, 1))  # Callers that wait in a loop then poll, and do not spin.
        with suppress(SendlatchError):
            return self.client.wait(known.id, 0)  # This needs no watch.
        return known

    def _follow(self, asked: Grant, wait: float) -> Answer:
        grant = asked
        if grant.state in (State.PENDING, State.SUPERSEDED):
            grant = self._wait(grant, wait)
        if grant.state in (State.APPROVED, State.CONSUMED):
            grant = self._wait(grant, self._delivery_wait)
        text = _describe(grant)
        if asked.duplicate and grant.state is State.SENT:
            text += " It went once, and this call made no second copy. To send another on purpose, set ask_again."
        if grant.id != asked.id:
            text += " A reviewer edited it, and their version replaced yours. Do not send your original."
            if not grant.purged and not asked.purged:
                with suppress(SendlatchError):
                    text += _edits(asked.action, grant.action)
        return Answer(text, grant)

    def _action(self, arguments: Mapping[str, Any]) -> EmailAction:
        given = dict(arguments)
        if unknown := given.keys() - self.schema["properties"].keys():
            raise Invalid(f"{quoted(min(unknown))} is not an argument. Use {', '.join(self.schema['properties'])}.")
        if not _has_words(given.get("body")):
            raise Invalid("body: give the email's text. It may not be blank, even with attachments: say what they are.")
        if not _has_words(given.get("subject")):
            raise Invalid("subject: give one line of text. It may not be blank.")
        files = [self._file(name) for name in _listed(given.pop("attachments", []))]
        action = compose(text=given.pop("body"), attachments=files, **given)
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
        raise _NoSuchFile(f"attachments: there is no file {quoted(str(name))} in the folders that you may attach from.")


def _declined(grant: Grant) -> bool:
    return grant.state is State.REVOKED and grant.reason.startswith(_DECLINED)


def _may_retry(grant: Grant) -> bool:
    return grant.state in _ENDED_UNSENT and not grant.possibly_sent and not _declined(grant)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _has_words(text: object) -> bool:
    """Whether a reader would see anything but spaces, controls and marks that have no letter to sit on."""
    return isinstance(text, str) and any(
        (unicodedata.category(character)[0] in "LNPS" or ord(character) in _PICTURES) and character not in _BLANKS
        for character in text
    )


def _problem(error: SendlatchError) -> str:
    return str(error).replace("text:", "body:", 1) if str(error).startswith("text:") else str(error)


def _answer_errors(call: Callable[[], Answer]) -> Answer:
    """Runs a call, and tells the model of an error in place of raising it."""
    try:
        return call()
    except (Invalid, LimitExceeded, NotFound, Stale) as error:
        return Answer(f"INVALID: this call did nothing. Fix this and call again. {_problem(error)}")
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
    on_its_way = (
        "APPROVED: it is on its way with nothing more from you, though a reviewer or a new rule can still stop it. "
        "Do not send it again."
    )
    refused = f"Do not send it again unchanged, unless you have new grounds: then set ask_again. Reason: {reason}"
    words = {
        State.PENDING: "WAITING for a person to review it. It has not been sent or rejected, and will be sent once "
        f"approved, with nothing more from you. Do not ask again or reword it.{link}",
        State.APPROVED: on_its_way,
        State.CONSUMED: "APPROVED: it is being sent now. Do not send it again.",
        State.SENT: "SENT: the mail server accepted it. Do not send it again.",
        State.FAILED: f"FAILED: nobody got it. You may ask again, once the cause is fixed or has passed: {reason}",
        State.REJECTED: f"REJECTED: it was not sent. {refused}",
        State.REVOKED: "WITHDRAWN: it was stopped, and was not sent. Unless you withdrew it yourself, take that as a "
        "no, and do not ask again without new grounds. If a reviewer stopped it, a person must approve a repeat. "
        f"Reason: {reason}",
        State.SUPERSEDED: "UNKNOWN for now: a reviewer's edited version replaced it, and may have been sent. "
        "Do not send it again.",
        State.EXPIRED: "EXPIRED: its time ran out, and it was not sent. If it is still needed, you may ask again.",
    }
    if grant.changes_requested:
        words[State.REJECTED] = (
            "REDRAFT: it was not sent. This is no refusal: the reviewer wants a new version. Rewrite the email by "
            f"their feedback, and call again with the whole of it and with `revises` set to {grant.id}. "
            f"Feedback: {grant.reason}"
        )
    if _declined(grant):
        words[State.REVOKED] = f"WITHDRAWN: it was not sent. {refused}"
    if grant.revoked:
        words[State.CONSUMED] = "TOO LATE, perhaps: it was withdrawn while being sent. Do not resend."
    if grant.possibly_sent:
        stopped = (
            f"UNKNOWN: it may already have been sent, and will not be tried again. Do not resend. Reason: {reason}"
        )
        words |= dict.fromkeys((State.FAILED, State.REJECTED, State.REVOKED, State.EXPIRED), stopped)
        words[State.APPROVED] = f"{on_its_way} An earlier copy may already have been sent."
        words[State.PENDING] = (
            "WAITING for a person to review it. It may already have been sent, and they will decide whether to send "
            f"it now. Do not ask again or reword it.{link}"
        )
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
