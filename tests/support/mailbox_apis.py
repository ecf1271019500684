"""Stand-ins for the Gmail API and Microsoft Graph, written from their references. Each has an OAuth server."""

import base64
import email.policy
import json
import re
from email.utils import getaddresses
from urllib.parse import unquote

from sendlatch.adapter import OAuth
from sendlatch.testing import Received
from tests.support.oauth import FakeIssuer, Handler, Server, inline_table
from tests.support.smtp import Tripwire


class _FakeApi(Tripwire, Server):
    STEPS = ("received", "accepted", "replied")

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"{self.SCHEME}://{self.address}"
        self.issuer = FakeIssuer()
        #: What was delivered: the recipients that the headers named, and the message without its Bcc.
        self.received = []
        #: The path and the client's port of each POST.
        self.requests = []
        #: Errors to answer with, one a time, as (status, code) and perhaps a message and headers.
        self.errors = []

    def __enter__(self):
        self.issuer.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self.issuer.__exit__()

    def oauth(self, folder, flow=None):
        return OAuth(**self.issuer.settings(folder, flow or self.USUAL_FLOW, self.SCOPES[0]))

    def mail_table(self, folder, flow=None, senders="bot@acme.example"):
        """The keys of a mailbox that sends through it, as TOML. Its secrets are written in `folder`."""
        keys = self.issuer.settings(folder, flow or self.USUAL_FLOW, self.SCOPES[0])
        return f'url = "{self.url}"\nsenders = ["{senders}"]\noauth = {inline_table(keys)}\n'

    def deliver(self, sender, mime):
        head, _, body = mime.partition(b"\r\n\r\n")
        headers = email.message_from_string(head.decode(), policy=email.policy.compat32)
        named = [value for name in ("To", "Cc", "Bcc") for value in headers.get_all(name, [])]
        head = re.sub(rb"(?im)^bcc:.*\r\n(?:[ \t].*\r\n)*", b"", head + b"\r\n")
        with self.lock:
            self.received.append(
                Received(sender, [address for _, address in getaddresses(named)], head + b"\r\n" + body)
            )
            return len(self.received)


class FakeGmail(_FakeApi):
    SCHEME, USUAL_FLOW = "gmail", "refresh"
    SCOPES = ("https://www.googleapis.com/auth/gmail.send", "https://mail.google.com/")
    PATH = "gmail/v1/users/{userId}/messages/send"
    UPLOAD_PATH, UPLOAD_TYPE, MAX_UPLOAD = f"/upload/{PATH}", "message/*", 36_700_160
    REQUEST_FIELDS, RESPONSE_FIELDS = {"raw", "threadId"}, ("id", "threadId", "labelIds")
    UNAUTHORISED, FORBIDDEN = "authError", "insufficientPermissions"
    #: Any From but this and the account's own is replaced.
    ALIAS = "alias@acme.example"

    def error(self, status, code, message):
        return {"error": {"code": status, "message": message, "errors": [{"reason": code, "message": message}]}}

    def read(self, path, kind, body, user):
        """The sender and the message, or an error's status and code."""
        named = path.partition("/users/")[2].partition("/")[0]
        if unquote(named) not in ("me", user):
            return 403, "forbidden", f"Delegation denied for {user}"
        if path == f"{self.UPLOAD_PATH}?uploadType=media".format(userId=named) and kind.startswith(
            self.UPLOAD_TYPE[:-1]
        ):
            return (user, body) if len(body) <= self.MAX_UPLOAD else (413, "uploadTooLarge")
        if path != f"/{self.PATH}".format(userId=named):
            return 404, "notFound"
        if len(body) > 5_000_000:
            return 413, "uploadTooLarge"
        fields = json.loads(body)
        if kind != "application/json" or fields.keys() - self.REQUEST_FIELDS or re.search("[+/]", fields["raw"]):
            return 400, "invalidArgument"
        return user, base64.urlsafe_b64decode(fields["raw"])

    def accept(self, sender, mime):
        if email.message_from_bytes(mime)["From"].rpartition("<")[2].rstrip(">").lower() not in (sender, self.ALIAS):
            mime = re.sub(rb"(?im)^From: .*\r\n", f"From: {sender}\r\n".encode(), mime, count=1)
        mime = re.sub(rb"(?im)^Message-ID: .*\r\n", b"Message-ID: <replaced@mail.gmail.com>\r\n", mime, count=1)
        made = f"{self.deliver(sender, mime):016x}"
        return 200, dict(zip(self.RESPONSE_FIELDS, (made, made, ["SENT"]), strict=True))


class FakeGraph(_FakeApi):
    SCHEME, USUAL_FLOW = "graph", "client"
    SCOPES = ("https://graph.microsoft.com/Mail.Send", "https://graph.microsoft.com/.default")
    UNAUTHORISED, FORBIDDEN = "InvalidAuthenticationToken", "ErrorAccessDenied"

    def error(self, status, code, message):
        return {"error": {"code": code, "message": message}}

    def read(self, path, kind, body, user):
        if not (match := re.fullmatch(r"/v1\.0/users/([^/]+)/sendMail", path)) or kind != "text/plain":
            return 400, "BadRequest"
        if (mailbox := unquote(match[1]).lower()) not in self.issuer.users:
            return 404, "ErrorInvalidUser"
        if user not in (None, mailbox):
            return 403, "ErrorSendAsDenied"
        if len(body) > 4 * 2**20:
            return 413, "RequestEntityTooLarge"
        return mailbox, base64.b64decode(body, validate=True)

    def accept(self, sender, mime):
        return 202, None, {"request-id": f"request-{self.deliver(sender, mime)}"}


class _Handler(Handler):
    def refuse(self, status, code, message="See the docs.", headers=None):
        self.answer(status, self.server.error(status, code, message), headers)

    def drops_at(self, step):
        self.close_connection = bool(self.server.at(step))
        return self.close_connection

    def do_GET(self):
        self.refuse(404, "notFound")

    def do_POST(self):
        server = self.server
        if self.drops_at("headers"):
            return None
        body = self.body()
        server.requests.append((self.path, self.client_address[1]))
        if self.drops_at("received"):
            return None
        token = self.headers["Authorization"].removeprefix("Bearer ")
        if not (granted := server.issuer.access_tokens.get(token)):
            return self.refuse(401, server.UNAUTHORISED, f"{token} is not valid.")
        if set(granted[0].split()).isdisjoint(server.SCOPES):
            return self.refuse(403, server.FORBIDDEN, f"{token} lacks the scope.")
        if server.errors:
            return self.refuse(*server.errors.pop(0))
        first, *rest = server.read(self.path, self.headers["Content-Type"], body, granted[1])
        if isinstance(first, int):
            return self.refuse(first, *rest)
        answer = server.accept(first, *rest)
        if self.drops_at("accepted"):
            return None
        self.answer(*answer)
        return self.drops_at("replied")
