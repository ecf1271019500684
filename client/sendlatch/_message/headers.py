"""The headers that an action may carry beyond its own fields, and what becomes of a message's others."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from sendlatch.v1.action_pb2 import EmailAction

#: An id of the grant's own. Providers such as Gmail, Outlook and SES replace a Message-ID, and programs reuse one.
MARKER = "X-Sendlatch-Id"

# None of these routes mail, names a sender or changes how the body is read.
ALLOWED_HEADERS = (
    "List-Unsubscribe",
    "List-Unsubscribe-Post",
    "List-Id",
    "Auto-Submitted",
    "Precedence",
    "Importance",
    "Priority",
    "X-Priority",
    "Sensitivity",
    "Content-Language",
    "X-Entity-Ref-ID",
)
MAX_HEADERS = 1000

_ALLOWED = frozenset(map(str.lower, ALLOWED_HEADERS))
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,75}")
_CHOOSES_PEOPLE = re.compile(
    r"(?:.*-)?(?:to|cc|bcc|from|sender|return-path)|resent-.*|x-envelope-.*|.*(?:recipient|rcpt|bccaddress).*"
    # Providers take recipients, another sender or another body from these.
    r"|x-smtpapi|x-msys-api|x-ses-.*-arn|x-mc-(?:template|mergevars|subaccount)|x-mj-(?:template.*|vars)"
    r"|x-mailgun-template.*|x-ms-exchange-organization-.*"
)
# The renderer writes these itself, or they would change how the email is read or whom it seems to come from.
_STRUCTURE = re.compile(
    r"subject|date|message-id|in-reply-to|references|mime-version|encoding|content-.*|x-sendlatch-.*"
    r"|received(?:-spf)?|(?:dkim|domainkey)-signature|arc-.*|authentication-results.*"
)
# They tell where a message has been or what wrote it, and no mail server acts on them.
_TRACE = re.compile(
    r"return-path|delivered-to|(?:x-)?envelope-(?:to|from)|x-(?:original-to|rcptto|received|originating-ip)"
    r"|user-agent|x-(?:mailer|mimeole|msmail-priority|accept-language|uid|uidl|status|keywords)|status|lines"
    r"|x-(?:spam|virus|mozilla|gm|google|ms-has|ms-tnef)-.*|thread-(?:index|topic)|accept-language"
)
_INSTRUCTION = re.compile(
    r"x-(?:ses|mailgun|pm|mc|mj|mailjet|sib|mailin|smtp2go|sendgrid)-.*|x-smtpapi|x-msys-api"
    r"|deferred-delivery|expires|expiry-date|tls-required|x-delay|x-unsent"
)


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def is_barred(name: str) -> bool:
    """Whether it chooses people or structure, so that no configuration may allow it."""
    name = name.lower()
    return name not in _ALLOWED and bool(_CHOOSES_PEOPLE.fullmatch(name) or _STRUCTURE.fullmatch(name))


def is_allowed(name: str, patterns: Iterable[str] = ()) -> bool:
    """`patterns` are a tenant's `allow_headers`."""
    if not is_name(name):
        return False
    name = name.lower()
    return name in _ALLOWED or (any(fnmatchcase(name, one.lower()) for one in patterns) and not is_barred(name))


def goes_unsaid(name: str) -> bool:
    """Whether dropping it changes nothing, since it is a trace or the renderer writes its own."""
    name = name.lower()
    return name not in _ALLOWED and bool(_TRACE.fullmatch(name) or _STRUCTURE.fullmatch(name))


def steers_delivery(name: str) -> bool:
    """Whether it tells a provider how, when or whether to send."""
    return bool(_INSTRUCTION.fullmatch(name.lower()))


def is_free_text(name: str) -> bool:
    """Whether its value may hold any language, as encoded words. The others are URLs and keywords."""
    return name.lower() == "list-id" or name.lower() not in _ALLOWED


def dropped_names(action: EmailAction) -> list[str]:
    return list(dict.fromkeys(header.name for header in action.dropped_headers))


def keep_allowed(action: EmailAction, patterns: Sequence[str]) -> None:
    """Takes back the dropped headers that the tenant allows, which whoever read the message could not know."""
    if patterns:
        _take_back(action, lambda name: is_allowed(name, patterns))


def keep_as_in(action: EmailAction, approved: EmailAction) -> None:
    """Takes back those that were taken back for `approved`, whatever the tenant allows by now."""
    names = {header.name for header in approved.headers}
    _take_back(action, names.__contains__)


def _take_back(action: EmailAction, is_wanted: Callable[[str], bool]) -> None:
    if not 0 < len(action.dropped_headers) <= MAX_HEADERS:
        return
    kept = {header.name.lower(): header.value for header in action.headers}
    before = EmailAction(dropped_headers=action.dropped_headers)
    action.ClearField("dropped_headers")
    for header in before.dropped_headers:
        name = header.name.lower()
        if name not in kept and name not in _ALLOWED and is_wanted(header.name):
            kept[name] = header.value
            action.headers.append(header)
        elif kept.get(name) != header.value:
            action.dropped_headers.append(header)
