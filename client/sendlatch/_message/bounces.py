"""Tells "no such user" from a mail server's other refusals. A wrong yes stops a real person's mail, so doubt is no."""

import re
from collections.abc import Iterable

from sendlatch._message.patterns import deferred

_ADDRESS = r"""(?<![^\s<>"(),;:\[\]{}])[^\s<>"(),;:\[\]{}@]++@[\w.-]++"""
_URL = deferred(r"https?://\S+")
_REPLY_CODE = deferred(r"(?<![\w.])[245]\d\d(?![\w]|\.\d)")
_STATUS = deferred(r"(?<![\w.])[245]\.\d{1,3}\.\d{1,3}(?!\w|\.\d)")
# qmail refuses a recipient with 511.
_ABOUT_MAILBOX = ("55", "511")
# A bad mailbox, one that has moved away, and Exchange's own code for the first.
_NO_MAILBOX = {"5.1.1", "5.1.6", "5.1.10"}
# Servers give these for many things, so the words decide.
_VAGUE = {"5.0.0", "5.1.0", "5.1.2", "5.1.3", "5.2.0", "5.2.1", "5.3.0", "5.5.0", "5.5.1"}
_WHO = r"(?:user|recipient|mailbox|account|address)"
_SAYS_SO = deferred(
    rf"""\b(?:no\ such|unknown|non-?existent)\ (?:local\ |e-?mail\ )?{_WHO}\b
    | \b{_WHO}\ (?:is\ |was\ )?(?:unknown|not\ found|not\ known)\b
    | \b{_WHO}(?:\ that\ you\ tried\ to\ reach)?\ (?:does\ ?n[o']t|no\ longer)\ exists?\b
    | \bno\ mailbox\ (?:here|by\ that\ name) | \binvalid\ (?:recipient|mailbox)\b(?!\ (?:syntax|format))
    | \buser\ doesn't\ have\ an?\ \S+\ account | \bRecipientNotFound\b""",
    re.VERBOSE | re.IGNORECASE,
)
_SAYS_OTHERWISE = deferred(
    r"""\b(?:sender|from\ address|mail\ from|return.path|spam\w*|policy|reputation|quota|full|syntax|disabled)\b
    | \b(?:block|black.?list|temporar|authenticat|suspend) | \b(?:access\ denied|try\ (?:again\ )?later)
    | \b(?:password|log.?in|credentials)\b
    | \brelay(?:ing)?\ (?:access\ |is\ )?(?:denied|not|prohibited) | \b(?:to|not|no|cannot)\ relay""",
    re.VERBOSE | re.IGNORECASE,
)
# As in "jane@example.com: 550 ...", which is how the SMTP transport and smtplib give a reply for each recipient.
_REPLY_FOR = deferred(rf"({_ADDRESS})['\">]?: \(?(?=[245]\d\d\b)")


def is_no_such_user(reply: str, recipient: str) -> bool:
    """`reply` is a server's answer about this recipient, with its code."""
    named = _named(reply)
    if named and recipient.lower() not in named:
        return False  # It is about the sender, or about whoever an alias forwards to.
    words = " ".join(re.sub(_ADDRESS, " ", _URL.sub(" ", reply)).replace("<", " ").replace(">", " ").split())
    code, status = _REPLY_CODE.search(words), _STATUS.search(words)
    if not (code or status) or (code and not code[0].startswith(_ABOUT_MAILBOX)) or _SAYS_OTHERWISE.search(words):
        return False
    if status and status[0] not in _VAGUE:
        return status[0] in _NO_MAILBOX
    return bool(_SAYS_SO.search(words))


def unknown_in(detail: str, recipients: Iterable[str]) -> list[str]:
    """Those of an email's recipients of whom an adapter's account of a refusal says that there is no such user."""
    among = {address.lower() for address in recipients}
    # A reply may quote another server's about someone else, which is then part of it.
    if starts := [start for start in _REPLY_FOR.finditer(detail) if _bare(start[1]) in among]:
        if _SAYS_OTHERWISE.search(detail[: starts[0].start()]):
            return []
        ends = [*(start.start() for start in starts[1:]), len(detail)]
        replies = [(_bare(start[1]), detail[start.end() : end]) for start, end in zip(starts, ends, strict=True)]
    else:
        about = _named(detail) or among
        replies = [(address, detail) for address in about] if len(about) == 1 else []
    return [address for address, reply in replies if address in among and is_no_such_user(reply, address)]


def _named(text: str) -> set[str]:
    return set(map(_bare, re.findall(_ADDRESS, text)))


def _bare(address: str) -> str:
    return address.lower().lstrip("'").rstrip(".")
