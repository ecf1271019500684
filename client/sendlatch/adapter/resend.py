"""Resend's HTTP API, whose idempotency key lets an uncertain send be settled by replaying it."""

import base64
import hashlib
from datetime import timedelta
from typing import Any

from sendlatch._message import addresses
from sendlatch._wire.calls import Idempotency
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.mime import further_headers
from sendlatch.adapter.transport import HELD_BACK, Result, Transport
from sendlatch.errors import MailUnavailable, missing_extra
from sendlatch.grant import Outcome
from sendlatch.v1.action_pb2 import Attachment

try:
    import httpx
except ImportError as error:
    raise missing_extra("resend", error) from None

# Resend remembers a key for 24 hours. The last hour is left as a margin.
_WINDOW = timedelta(hours=23)


class ResendTransport(Transport):
    def __init__(self, api_key: str, base_url: str = "https://api.resend.com") -> None:
        self._api_key, self._base_url = api_key, base_url
        self._http: httpx.Client | None = None
        # Another API key may be another account, which would not know the idempotency key.
        account = hashlib.sha256(f"{base_url} {api_key}".encode()).hexdigest()[:16]
        self.idempotency = Idempotency(f"resend:{account}", _WINDOW)

    def open(self) -> None:
        if self._http:
            return
        self._http = httpx.Client(
            base_url=self._base_url,
            headers={"Authorization": f"Bearer {self._api_key}", "User-Agent": "sendlatch"},
            timeout=60,
            trust_env=self._base_url.startswith("https:"),
        )
        try:
            response = self._http.get("/domains")
            # A key that may only send is refused this read, which still shows that it is good.
            if response.is_success or _answer(response).get("name") == "restricted_api_key":
                return
            cause = _describe(response)
        except httpx.HTTPError as error:
            cause = type(error).__name__
        self.close()
        raise MailUnavailable(f"Cannot use Resend at {self._base_url}: {cause}")

    def deliver(self, email: DispatchableAction) -> Result:
        payload = _payload(email)
        if not payload.get("to"):
            return Result(Outcome.REFUSED, "Resend needs a To recipient, and this email has only Cc or Bcc.")
        try:
            self.open()
            assert self._http
            if email.lease_is_short:
                return HELD_BACK
            response = self._http.post("/emails", json=payload, headers={"Idempotency-Key": email.idempotency_key})
        except (MailUnavailable, httpx.ConnectError, httpx.ConnectTimeout) as error:
            self.close()
            return Result(Outcome.PAUSED, f"Cannot reach Resend: {error}")
        except httpx.HTTPError as error:
            return Result(Outcome.UNCERTAIN, f"No answer came from Resend: {type(error).__name__}")

        status = response.status_code
        if response.is_success and (email_id := _answer(response).get("id")):
            return Result(Outcome.ACCEPTED, f"Resend accepted it as {email_id}")
        if status in (401, 403, 429):
            return Result(Outcome.PAUSED, _describe(response))
        # A 409 means that a request with this key got there before, and may have sent.
        if response.is_client_error and status not in (408, 409):
            return Result(Outcome.REFUSED, _describe(response))
        return Result(Outcome.UNCERTAIN, _describe(response))

    def close(self) -> None:
        if self._http:
            self._http.close()
        self._http = None


def _payload(email: DispatchableAction) -> dict[str, Any]:
    action = email.action
    optional = {
        "to": [addresses.display(box) for box in action.to],
        "cc": [addresses.display(box) for box in action.cc],
        "bcc": [addresses.display(box) for box in action.bcc],
        "reply_to": [addresses.display(box) for box in action.reply_to],
        "html": action.html,
        "attachments": [_attachment(file) for file in action.attachments],
    }
    return {
        "from": addresses.display(action.sender),
        "subject": action.subject,
        "text": action.text,  # Left out, Resend would make up a text part that nobody reviewed.
        "headers": {"Message-ID": email.message_id, **dict(further_headers(action, email.message_id))},
    } | _without_empty(optional)


def _attachment(file: Attachment) -> dict[str, str]:
    optional = {"filename": file.filename, "content_id": file.content_id}
    content = base64.b64encode(file.content).decode()
    return {"content": content, "content_type": file.content_type} | _without_empty(optional)


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _answer(response: httpx.Response) -> dict[str, Any]:
    try:
        return dict(response.json())
    except (ValueError, TypeError):
        return {}


def _describe(response: httpx.Response) -> str:
    answer = _answer(response)
    return f"Resend answered {response.status_code} {answer.get('name', '')}: {answer.get('message', '')}"
