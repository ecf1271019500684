"""What the providers' HTTP APIs share: one request for each try, and knowing whether all of it left."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import httpx

from sendlatch._wire.connection import FilePath
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.https import cause_of, client_for, retry_after
from sendlatch.adapter.providers import Provider, check_carries
from sendlatch.adapter.transport import HELD_BACK, Result, Transport, hand_over
from sendlatch.errors import Invalid, MailUnavailable
from sendlatch.grant import Outcome

_STEP_TIMEOUT = 60.0
# Giving up on the answer leaves the outcome unknown, unless a replay can settle it.
_ANSWER_TIMEOUT = 600.0
_CHUNK_BYTES = 64 * 1024
_MAX_QUOTED = 500


class Post(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes


class Answer(NamedTuple):
    status: int
    #: Empty unless the body is a JSON object.
    fields: dict[str, Any]
    headers: httpx.Headers

    @classmethod
    def of(cls, response: httpx.Response) -> "Answer":
        try:
            fields = response.json()
        except ValueError:
            fields = None
        return cls(response.status_code, fields if isinstance(fields, dict) else {}, response.headers)

    @property
    def error(self) -> dict[str, Any]:
        return error if isinstance(error := self.fields.get("error"), dict) else {}

    @property
    def is_refusal(self) -> bool:
        """After a 408 or 409 the request, or another like it, may have been carried out."""
        return 400 <= self.status < 500 and self.status not in (408, 409)


class _Recalled(Exception):
    pass


class _Upload:
    """A body in pieces, so that the timeout is for each piece. No server acts on one that lacks its last."""

    def __init__(self, email: DispatchableAction, body: bytes) -> None:
        self._email, self._body = email, body
        self.begun = self.whole = False

    def __iter__(self) -> Iterator[bytes]:
        if self.begun:
            raise httpx.StreamConsumed
        self.begun = True
        for at in range(0, len(self._body), _CHUNK_BYTES):
            if at + _CHUNK_BYTES >= len(self._body):
                if not hand_over(self._email):
                    raise _Recalled
                self.whole = True
            yield self._body[at : at + _CHUNK_BYTES]


class ApiTransport(Transport):
    concurrent = recallable = True
    provider: Provider

    def __init__(self, base_url: str, ca_file: FilePath | None) -> None:
        self._base_url, self._ca_file = base_url, ca_file
        self._name = self.provider.api_name
        self._http: httpx.Client | None = None

    @abstractmethod
    def _post_for(self, email: DispatchableAction) -> Post:
        """Raises Invalid for an email that cannot be rendered."""

    @abstractmethod
    def _token(self, sender: str) -> str:
        """Raises MailUnavailable, or Invalid if it is only this sender that has none."""

    @abstractmethod
    def _judge(self, answer: Answer, sender: str) -> Result: ...

    def _forget(self, token: str) -> bool:
        """Drops a token that was refused, and says whether another may be had."""
        return False

    def deliver(self, email: DispatchableAction) -> Result:
        sender = email.sender.address
        try:
            check_carries(self.provider, email.action)
            post = self._post_for(email)
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error), about_email=True)
        try:
            result, renewable = self._try(email, post, sender)
            return self._try(email, post, sender)[0] if renewable else result
        except Invalid as error:
            return Result(Outcome.REFUSED, str(error))
        except MailUnavailable as error:
            return Result(Outcome.PAUSED, str(error))

    def _try(self, email: DispatchableAction, post: Post, sender: str) -> tuple[Result, bool]:
        """Also says whether the token was refused, and a new one is worth a try."""
        token, upload = self._token(sender), _Upload(email, post.body)
        headers = post.headers | {"Authorization": f"Bearer {token}", "Content-Length": str(len(post.body))}
        try:
            answer = Answer.of(self._client().post(self._base_url + post.path, content=upload, headers=headers))
        except _Recalled:
            return HELD_BACK, False
        except (httpx.HTTPError, httpx.StreamError) as error:
            return self._without_answer(upload, cause_of(error)), False

        result = self._judge(answer, sender)
        if not upload.whole and result.outcome is Outcome.UNCERTAIN:
            result = result._replace(outcome=Outcome.NOT_SENT)
        # A new login may have brought the right that this token lacks.
        renewable = answer.status in (401, 403) and self._forget(token)
        result = result._replace(
            detail=result.detail.replace(token, "[token]")[:_MAX_QUOTED],
            retry_after=max(result.retry_after, retry_after(answer.headers)),
        )
        return result, renewable and answer.status == 401

    def _without_answer(self, upload: _Upload, cause: str) -> Result:
        if upload.whole:
            return Result(Outcome.UNCERTAIN, f"No answer came from {self._name}: {cause}")
        if upload.begun:
            return Result(
                Outcome.NOT_SENT, f"The connection to {self._name} failed before the end of the data: {cause}"
            )
        return Result(Outcome.PAUSED, f"Cannot reach {self._name} at {self._base_url}: {cause}")

    def _said(self, answer: Answer, code: object, message: object) -> str:
        # The words of a 401 are about the credential, and may quote a part of it.
        words = "" if answer.status == 401 else " ".join(str(message or "").split())
        return f"{self._name} answered {answer.status} {code or ''}".strip() + (f": {words}" if words else ".")

    def _get(self, path: str, headers: dict[str, str]) -> Answer:
        try:
            return Answer.of(self._client().get(self._base_url + path, headers=headers, timeout=_STEP_TIMEOUT))
        except httpx.HTTPError as error:
            raise MailUnavailable(f"Cannot reach {self._name} at {self._base_url}: {cause_of(error)}") from None

    def _client(self) -> httpx.Client:
        if self._http is None:
            timeout = httpx.Timeout(_STEP_TIMEOUT, read=_STEP_TIMEOUT if self.idempotency else _ANSWER_TIMEOUT)
            self._http = client_for(self._base_url, self._ca_file, timeout)
        return self._http

    def close(self) -> None:
        if self._http:
            self._http.close()
        self._http = None
