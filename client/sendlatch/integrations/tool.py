"""What the send_email tool does, in every framework."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias, TypeVar

from sendlatch._message.draft import File
from sendlatch._wire.arguments import ContextItem
from sendlatch._wire.client import Client
from sendlatch.errors import Conflict, Invalid, NotConfigured, NotFound, SendlatchError, Stale, quoted
from sendlatch.grant import Grant, State
from sendlatch.integrations import _answers as answers
from sendlatch.integrations import _arguments as read
from sendlatch.integrations._answers import Answer, answer_errors
from sendlatch.integrations._drafting import NAME, Drafter
from sendlatch.integrations._earlier import Earlier, Frequent
from sendlatch.integrations._files import Source
from sendlatch.integrations._old_requests import OldCall, asked_as_plain_text, old_grant
from sendlatch.integrations._reruns import (
    differences,
    get_by_key,
    grants_with_keys,
    has_other_files,
    key_of,
    keys_of,
    may_retry,
)
from sendlatch.integrations._schema import schema
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.gate_pb2 import GetRequest

__all__ = ["NAME", "Answer", "EmailTool", "OldCall"]

T = TypeVar("T")
#: A value, or a function that is given the run and returns one.
Setting: TypeAlias = T | Callable[[Any], T | None]


class EmailTool:
    description = (
        "Send an email. A person reviews it first, and may edit it, reject it or ask for a redraft. Call this once for "
        "each email: it is sent on approval with nothing more from you. The answer says what happened and what to do."
    )

    def __init__(
        self,
        *,
        sender: Setting[str],
        task: Setting[str] = "",
        signature: Setting[str] = "",
        attachments: Setting[Mapping[str, bytes] | File | Iterable[File]] = (),
        attachments_from: Setting[Source | Iterable[Source]] = (),
        replying_to: Setting[ContextItem | None] = None,
        context: Setting[ContextItem | Iterable[ContextItem]] = (),
        markdown: bool = True,
        quote: bool = True,
        send_later: bool = False,
        client: Client | None = None,
        delivery_wait: float = 10.0,
    ) -> None:
        """These are the developer's, never the model's. Tenant and actor come from the client's token.

        The body and `signature` are Markdown, unless `markdown` is false. `attachments` go with every email. The model
        may add files from `attachments_from`: folders, and dicts of names and bytes. `replying_to` is the email being
        answered, which gives the thread, the quote unless `quote` is false, and context for the reviewer. `context`
        gives the reviewer more. Once an email is approved, the tool waits up to `delivery_wait` seconds to learn
        whether it went. With `send_later`, the model may give a time to send at.
        """
        settings: dict[str, Any] = {
            "sender": sender,
            "task": task,
            "signature": signature,
            "attachments": attachments,
            "attachments_from": attachments_from,
            "replying_to": replying_to,
            "context": context,
        }
        self._by_run = {name: value for name, value in settings.items() if callable(value)}
        self._fixed = {name: value for name, value in settings.items() if not callable(value)}
        self._fixed |= {name: list(value) for name, value in self._fixed.items() if isinstance(value, Iterator)}
        self._fixed |= {"markdown": markdown, "quote": quote}
        # Made now in any case, so that a mistake in a fixed setting shows at the start.
        self._drafter = self._drafter_with({"sender": "unknown@sender.invalid"} if "sender" in self._by_run else {})
        self.client = client or Client()
        self._delivery_wait, self._send_later = delivery_wait, send_later
        self._frequent: Frequent = {}
        has_files = self._drafter.files or "attachments_from" in self._by_run
        #: The JSON Schema of the arguments.
        self.schema = schema(
            markdown=markdown,
            signed=bool(signature),
            replying=replying_to is not None,
            files=self._drafter.files.names() if has_files else None,
            send_later=send_later,
        )

    def send(
        self,
        call_id: str,
        arguments: Mapping[str, Any] | str,
        wait: float = 0,
        *,
        step: str = "",
        run: object = None,
        resumed: bool = False,
        old: OldCall | None = None,
    ) -> Answer:
        """Safe to repeat. `wait` is how long to wait for a reviewer. Settings that are functions are given `run`.

        Call ids get reused, so an id alone does not show a rerun. `step` names this step of this run, and stays
        the same only when it is rerun. Without one, a rerun has the same id, arguments and task.
        `resumed` says that the step has waited on these very arguments, so that a setting that has changed
        since is not held against them.
        """
        of_run = {name: value for name, get in self._by_run.items() if (value := get(run)) is not None}

        def ask() -> Answer:
            given = read.given(arguments)
            note, again = read.note(given.pop("note", "")), read.flag(given.pop("ask_again", False), "ask_again")
            revises = read.email_id(given.pop("revises", ""))
            try:
                drafter = self._drafter_with(of_run) if self._by_run else self._drafter
            except Invalid as error:
                if step and (filed := grants_with_keys(self.client, keys_of(call_id, step))):
                    return self._follow(filed[-1], wait)
                raise NotConfigured(str(error)) from error
            same_call = [given, again, revises, drafter.answering, drafter.task]
            keys = keys_of(call_id, step or (same_call if call_id else os.urandom(16).hex()))
            found = grants_with_keys(self.client, keys) if step or call_id else []
            earlier = found[-1] if found else None
            if earlier and resumed and not has_other_files(drafter, earlier, given):
                earlier.duplicate = False  # The model has asked only once, so it must not be told how to ask again.
                return self._follow(earlier, wait)
            if not earlier and not again and not revises and (call := old if step else old or OldCall(call_id)):
                earlier = old_grant(self.client, self._frequent, drafter, call, given)
            if earlier:
                answer = self._rerun(drafter, earlier, given, wait)
                if not step and not again and may_retry(earlier):
                    return answer._replace(text=f"{answer.text} This call repeats that one. To retry, set ask_again.")
                return answer
            history = Earlier(self.client, self._frequent)
            plain = None if revises else asked_as_plain_text(history, drafter, given, again)
            action = plain or drafter.action(given)
            send_at = read.send_at(given.get("send_at"), self._send_later)
            request = partial(self._request, action, keys, again, note=note, context=drafter.context, send_at=send_at)
            try:
                grant = self._linked(request, revises, [] if revises or plain else history.awaiting_redraft(action))
            except Conflict as conflict:
                if not differences(drafter, earlier := self.client.get(conflict.grant_id), given):
                    raise
                if earlier.send_at != send_at and earlier.send:
                    return Answer(answers.other_time(self._wait(earlier, 0)))
                return self._rerun(drafter, earlier, given, wait)
            return self._follow(grant, wait)

        return answer_errors(ask)

    def check(self, grant_id: str, wait: float = 0) -> Answer:
        """What has become of an email, after up to `wait` seconds for a reviewer. It asks for nothing."""
        return answer_errors(lambda: self._follow(self.client.get(read.email_id(grant_id), context=False), wait))

    def withdraw(self, grant_id: str, reason: str = "The agent withdrew it.") -> Answer:
        def revoke() -> Answer:
            grant = self.client.revoke(read.email_id(grant_id), " ".join(reason.split())[:500])
            return Answer(answers.describe(grant), grant)

        return answer_errors(revoke)

    def take_back(self, call_id: str, step: str, grant_id: str, reason: str) -> Answer:
        """Withdraws a step's email, unless the step only joined the request of another call."""

        def revoke_own() -> Answer:
            merged = False
            with suppress(NotFound):
                for key in keys_of(call_id, step):
                    merged = self.client.call(GetRequest(key=key, omit_action=True)).merged
            if not merged:
                return self.withdraw(grant_id, reason)
            grant = self.client.wait(grant_id, 0)
            untouched = "Another call had asked for the same email first, and this call did not withdraw it."
            return Answer(f"{answers.describe(grant)} {untouched} Do not repeat this call. {reason}", grant)

        return answer_errors(revoke_own)

    def decline(self, call_id: str, step: str, grant_id: str, reason: str) -> Answer:
        """`take_back`, for a no from the application. As after a rejection, a plain repeat gets the same answer."""
        return self.take_back(call_id, step, grant_id, f"{answers.DECLINED} {reason}")

    def check_old(self, call_id: str, wait: float = 0) -> Answer:
        """`check`, for the request that 0.1.0 filed for a call."""
        return answer_errors(lambda: self._follow(get_by_key(self.client, key_of(self._drafter.task, call_id)), wait))

    def _drafter_with(self, of_run: dict[str, Any]) -> Drafter:
        return Drafter(**self._fixed | of_run)

    def _linked(self, request: Callable[..., Grant], revises: str, guesses: list[str]) -> Grant:
        """Requests a redraft of the email that the model named, or else of the first guess that the gate accepts."""
        for guess in guesses:
            # A token that is an adapter's too sees other actors' emails, and cannot redraft them.
            with suppress(NotFound):
                return request(revises=guess)
        try:
            return request(revises=revises)
        except NotFound:
            raise Invalid(
                f"revises: {quoted(revises)} is not the id of an email of yours. "
                "Give the id from a REDRAFT answer, or leave it out."
            ) from None
        except Stale as error:
            if not revises:
                raise
            # Told only to fix the call, a model leaves `revises` out, and both versions go.
            raise Invalid(
                "revises: it is too late or too soon to redraft that email, and leaving `revises` out would make a "
                f"second one. As for that email: {answers.describe(self.client.wait(revises, 0))}"
            ) from error

    def _request(self, action: EmailAction, keys: list[str], again: bool, **options: Any) -> Grant:
        """Makes a grant or joins one. It sees an ended grant before it retries, since a no must stand."""
        request = partial(self.client.request, action, send=True, merge=True, review=again, **options)
        grant = request(key=keys[0])
        if grant.duplicate and may_retry(self._wait(grant, 0) if grant.superseded_by else grant):
            return request(key=keys[1], retry=True)
        return grant

    def _rerun(self, drafter: Drafter, earlier: Grant, given: Mapping[str, Any], wait: float) -> Answer:
        """A rerun is not the model asking again, so it files nothing, whatever became of the first."""
        if difference := differences(drafter, earlier, given):
            return Answer(
                f"CHANGED: this version was not sent. {difference} "
                f"As for the email that this call first asked for: {self._follow(earlier, 0).text}"
            )
        return self._follow(earlier, wait)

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
        text = answers.describe(grant)
        if asked.duplicate and grant.state is State.SENT:
            text += " It went once, and this call made no second copy. To send another on purpose, set ask_again."
        if grant.id != asked.id:
            text += " A reviewer edited it, and their version replaced yours. Do not send your original."
            if not grant.purged and not asked.purged:
                with suppress(SendlatchError):
                    text += answers.edits(asked.action, grant.action)
        return Answer(text, grant)
