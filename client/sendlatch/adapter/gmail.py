"""The Gmail API's `messages.send`, which needs only the scope gmail.send."""

import base64
import re
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.api import Answer, Post
from sendlatch.adapter.https import seconds_until
from sendlatch.adapter.mailbox_api import MailboxApiTransport
from sendlatch.adapter.providers import GMAIL
from sendlatch.adapter.transport import Result
from sendlatch.grant import Outcome

_ABOUT_A_RECIPIENT = re.compile(r"Invalid (?:To|Cc|Bcc) header|Recipient", re.IGNORECASE)
_WRONG_ACCOUNT = (
    "The sign-in is another account's. Run `sendlatch mail login` as the right one. To send from an alias, "
    "set username to its account, and list the alias in senders."
)
# The JSON call takes about 5 MB, in base64. A larger message is uploaded as it is.
_MAX_JSON_MESSAGE = 3 * 2**20


class GmailTransport(MailboxApiTransport):
    provider = GMAIL

    def _post_for(self, email: DispatchableAction) -> Post:
        # Given "me", Gmail sends from whoever signed in and replaces the From. Given another's address, it refuses.
        account = quote((self._username or email.sender.address).lower(), safe="@")
        path, message = f"/gmail/v1/users/{account}/messages/send", self._message(email)
        if len(message) > _MAX_JSON_MESSAGE:
            return Post(f"/upload{path}?uploadType=media", {"Content-Type": "message/rfc822"}, message)
        return Post(path, {"Content-Type": "application/json"}, b'{"raw":"%b"}' % base64.urlsafe_b64encode(message))

    def _judge(self, answer: Answer, sender: str) -> Result:
        if answer.status == 200 and (message_id := answer.fields.get("id")):
            return Result(Outcome.ACCEPTED, f"Gmail accepted it as {message_id}", provider_id=str(message_id))
        match answer.error:
            case {"errors": [{"reason": reason}, *_]} | {"status": reason}:
                pass
            case _:
                reason = ""
        said = self._said(answer, reason, answer.error.get("message"))
        if not answer.is_refusal:
            return Result(Outcome.UNCERTAIN, said)
        if reason in ("failedPrecondition", "FAILED_PRECONDITION"):  # The account has no Gmail.
            is_one_of_many = self._tokens.acts_as_user and not self._username
            return Result(Outcome.REFUSED if is_one_of_many else Outcome.PAUSED, said)
        if answer.status in (400, 413):
            about_email = answer.status == 413 or bool(_ABOUT_A_RECIPIENT.search(said))
            return Result(Outcome.REFUSED, said, about_email=about_email)
        if "Delegation denied" in said:
            return Result(Outcome.PAUSED if self._username else Outcome.REFUSED, f"{said}. {_WRONG_ACCOUNT}")
        if answer.status == 401 or reason == "insufficientPermissions":
            return Result(Outcome.PAUSED, f"{said} {self._tokens.remedy}")
        return Result(Outcome.PAUSED, said, retry_after=_wait_named_in(said))


def _wait_named_in(text: str) -> float:
    """The end of a sending limit is given in words, and not in Retry-After."""
    if found := re.search(r"Retry after (\d{4}-\S+Z)", text):
        with suppress(ValueError):
            return seconds_until(datetime.fromisoformat(found[1]))
    return 0
