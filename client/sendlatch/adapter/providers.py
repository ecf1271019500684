"""What is known of the large providers: what one email may hold, and how to get a token. None is looked up."""

import re
from typing import NamedTuple
from urllib.parse import SplitResult

from sendlatch._message import invitation
from sendlatch.adapter.transport import check_needs_no_envelope
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Attachment, EmailAction

GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
GOOGLE_SMTP_SCOPE = "https://mail.google.com/"
#: Ours need OAuth. Without it, these are a third party's, which may have had the name first.
OAUTH_SCHEMES = ("gmail", "graph")
_MAX_RESEND_LIST = 50


class Provider(NamedTuple):
    #: Of an HTTP API. Its limits are then the API's own, and the same for every account.
    api_name: str = ""
    max_recipients: int | None = None
    #: Of the whole message, once it is encoded.
    max_bytes: int | None = None
    #: The least scope that sends, for an application on its own and for a person who has signed in.
    application_scope: str = ""
    person_scope: str = ""
    is_google: bool = False
    #: It silently puts the account's address in place of a From that the account does not own.
    replaces_from: bool = False


_GMAIL_SEND = "https://www.googleapis.com/auth/gmail.send"
GMAIL = Provider("Gmail", 500, 35 * 2**20, _GMAIL_SEND, _GMAIL_SEND, is_google=True, replaces_from=True)
# A request may have 4 MiB, and holds the message in base64.
GRAPH = Provider(
    "Microsoft Graph",
    500,
    3 * 2**20,
    "https://graph.microsoft.com/.default",
    "https://graph.microsoft.com/Mail.Send offline_access",
)
RESEND = Provider("Resend", None, 40_000_000)
_APIS = {"gmail": GMAIL, "graph": GRAPH, "resend": RESEND}
_GOOGLE_RELAY = Provider("", 100, 35_882_577, GOOGLE_SMTP_SCOPE, GOOGLE_SMTP_SCOPE, is_google=True)
_SMTP_HOSTS = {
    r"smtp\.g(?:oogle)?mail\.com": _GOOGLE_RELAY._replace(replaces_from=True),
    r"smtp-relay\.g(?:oogle)?mail\.com": _GOOGLE_RELAY,
    r"smtp\.office365\.com|smtp-mail\.outlook\.com": Provider(
        "",
        500,
        35 * 2**20,
        "https://outlook.office365.com/.default",
        "https://outlook.office.com/SMTP.Send offline_access",
    ),
    r"email-smtp(?:-fips)?\.[a-z0-9-]+\.amazonaws\.com": Provider("", 50, 40_000_000),
}


def provider_of(url: SplitResult, has_oauth: bool = True) -> Provider:
    if url.scheme in OAUTH_SCHEMES and not has_oauth:
        return Provider()
    if url.scheme not in ("smtp", "smtps"):
        return _APIS.get(url.scheme, Provider())
    host = (url.hostname or "").removesuffix(".")
    return next((provider for hosts, provider in _SMTP_HOSTS.items() if re.fullmatch(hosts, host)), Provider())


def check_carries(provider: Provider, action: EmailAction) -> None:
    """Raises Invalid for an email that would not arrive as it is, whatever its size."""
    if provider.api_name:
        check_needs_no_envelope(action, provider.api_name)
    if provider is RESEND:
        _check_for_resend(action)


def _check_for_resend(action: EmailAction) -> None:
    """It refuses the first two, and is reported to accept the others and then never send them."""
    if not action.to:
        raise Invalid("to: Resend needs a To recipient, and this email has only Cc or Bcc.")
    if len(action.to) > _MAX_RESEND_LIST:
        raise Invalid(f"to: Resend takes {_MAX_RESEND_LIST} To recipients, and this email has {len(action.to)}.")
    for index, file in enumerate(action.attachments):
        if not file.filename:
            raise Invalid(f"attachments[{index}].filename: Resend drops an email with a nameless file. Name it.")
        if ending := _missing_ending(file):
            raise Invalid(
                f"attachments[{index}]: Resend drops an email with a file whose name is unlike its type, as "
                f"{quoted(file.filename)} is unlike {invitation.media_type(file)}. End it in {ending}, or retype it."
            )


def _missing_ending(file: Attachment) -> str | None:
    from sendlatch._message.media_types import table

    kind = invitation.media_type(file)
    endings = table().guess_all_extensions(kind)
    if not endings or kind == "application/octet-stream" or file.filename.lower().endswith(tuple(endings)):
        return None
    named = table().guess_type("./" + file.filename)[0]
    # Tables differ over text/xml and application/xml, and none lists every ending of plain text.
    fits = named.split("/")[1] == kind.split("/")[1] if named else kind == "text/plain" and "." in file.filename
    return None if fits else endings[0]
