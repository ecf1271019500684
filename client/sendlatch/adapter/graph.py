"""Microsoft Graph's `sendMail`, which needs only the permission Mail.Send."""

import base64
import re
from urllib.parse import quote

from sendlatch._wire.dispatchable import DispatchableAction
from sendlatch.adapter.api import Answer, Post
from sendlatch.adapter.mailbox_api import MailboxApiTransport
from sendlatch.adapter.providers import GRAPH
from sendlatch.adapter.transport import Result
from sendlatch.grant import Outcome

_ABOUT_THE_EMAIL = re.compile(r"SizeExceeded|Recipient|MimeContent")
_ABOUT_THE_ACCOUNT = re.compile(r"Quota|MessageLimit|SubmissionBlocked|Account|Tenant")
_NO_SUCH_MAILBOX = ("ErrorInvalidUser", "ErrorNonExistentMailbox", "MailboxNotEnabledForRESTAPI", "ResourceNotFound")


class GraphTransport(MailboxApiTransport):
    provider = GRAPH

    def _post_for(self, email: DispatchableAction) -> Post:
        # Exchange sends as the mailbox in the URL, whatever From says, so the two must be the same.
        path = f"/v1.0/users/{quote(email.sender.address, safe='@')}/sendMail"
        return Post(path, {"Content-Type": "text/plain"}, base64.b64encode(self._message(email)))

    def _judge(self, answer: Answer, sender: str) -> Result:
        if answer.status == 202:
            # It gives the message no id. This is what Microsoft's support asks for.
            request = answer.headers.get("request-id", "")
            said = f"Microsoft Graph accepted it in request {request}" if request else "Microsoft Graph accepted it"
            return Result(Outcome.ACCEPTED, said, provider_id=request)
        code = str(answer.error.get("code", ""))
        said = self._said(answer, code, answer.error.get("message"))
        if not answer.is_refusal:
            return Result(Outcome.UNCERTAIN, said)
        if answer.status == 429 or _ABOUT_THE_ACCOUNT.search(code):
            return Result(Outcome.PAUSED, said)
        if answer.status == 413 or _ABOUT_THE_EMAIL.search(code):
            return Result(Outcome.REFUSED, said, about_email=True)
        if "SendAsDenied" in code:
            return Result(Outcome.REFUSED, f"{said} Give the right to send as it, or run `sendlatch mail login` as it.")
        if answer.status == 400 or (code in _NO_SUCH_MAILBOX and sender.lower() != self._username.lower()):
            return Result(Outcome.REFUSED, said)
        if answer.status == 403:
            return Result(Outcome.PAUSED, f"{said} Check that the application has Mail.Send for this mailbox.")
        return Result(Outcome.PAUSED, f"{said} {self._tokens.remedy}" if answer.status == 401 else said)
