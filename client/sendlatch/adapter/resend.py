"""Resend's HTTP API, whose idempotency key lets an uncertain send be settled by replaying it."""

import base64
import hashlib
import json
import re
from datetime import timedelta
from typing import Any

from sendlatch._message import addresses
from sendlatch._wire.calls import Idempotency
from sendlatch._wire.connection import FilePath
from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.api import Answer, ApiTransport, Post
from sendlatch.adapter.mime import further_headers
from sendlatch.adapter.providers import RESEND
from sendlatch.adapter.transport import Result
from sendlatch.errors import MailUnavailable
from sendlatch.grant import Outcome
from sendlatch.v1.action_pb2 import Attachment

# Resend remembers a key for 24 hours. The last hour is left as a margin.
_WINDOW = timedelta(hours=23)
_ABOUT_THE_EMAIL = re.compile(r"`(?:to|cc|bcc|reply_to|subject|headers)`|attachment", re.IGNORECASE)


class ResendTransport(ApiTransport):
    provider = RESEND

    def __init__(self, api_key: str, base_url: str, ca_file: FilePath | None = None) -> None:
        super().__init__(base_url, ca_file)
        self._api_key, self._key_is_good = api_key, False
        # Another API key may be another account, which would not know the idempotency key.
        account = hashlib.sha256(f"{base_url} {api_key}".encode()).hexdigest()[:16]
        self.idempotency = Idempotency(f"resend:{account}", _WINDOW)

    def open(self) -> None:
        if self._key_is_good:
            return
        answer = self._get("/domains", {"Authorization": f"Bearer {self._api_key}"})
        # A key that may only send, or has been busy, is refused this read, which still shows that it is known.
        self._key_is_good = answer.status in (200, 429) or answer.fields.get("name") == "restricted_api_key"
        if not self._key_is_good:
            self.close()
            said = self._describe(answer).replace(self._api_key, "[token]")
            raise MailUnavailable(f"Cannot use Resend at {self._base_url}: {said}")

    def _token(self, sender: str) -> str:
        return self._api_key

    def _post_for(self, email: DispatchableAction) -> Post:
        body = json.dumps(_payload(email), ensure_ascii=False, separators=(",", ":")).encode()
        return Post("/emails", {"Content-Type": "application/json", "Idempotency-Key": email.idempotency_key}, body)

    def _judge(self, answer: Answer, sender: str) -> Result:
        if 200 <= answer.status < 300 and (email_id := answer.fields.get("id")):
            return Result(Outcome.ACCEPTED, f"Resend accepted it as {email_id}", provider_id=str(email_id))
        said = self._describe(answer)
        if not answer.is_refusal:
            return Result(Outcome.UNCERTAIN, said)
        # A 403 of this name may be for one recipient or for the whole domain. A deleted key gets the name too.
        is_invalid = answer.fields.get("name") == "validation_error"
        if answer.status in (401, 429) or (answer.status == 403 and not is_invalid) or "API key is invalid" in said:
            return Result(Outcome.PAUSED, said)
        return Result(Outcome.REFUSED, said, about_email=answer.status == 413 or bool(_ABOUT_THE_EMAIL.search(said)))

    def _describe(self, answer: Answer) -> str:
        said = self._said(answer, answer.fields.get("name"), answer.fields.get("message"))
        return f"{said} Check the API key." if answer.status == 401 else said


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
        "headers": {"Message-ID": email.message_id, **dict(further_headers(action, email.marker))},
    } | _without_empty(optional)


def _attachment(file: Attachment) -> dict[str, str]:
    optional = {"filename": file.filename, "content_id": file.content_id}
    content = base64.b64encode(file.content).decode()
    return {"content": content, "content_type": file.content_type} | _without_empty(optional)


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
