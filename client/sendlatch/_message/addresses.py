"""Reads addresses as people type them. Where two parsers could disagree, it refuses and says why."""

import re
from collections.abc import Iterator

from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import EmailAction, Mailbox

QUOTED_STRING = r'"(?:[^"\\]|\\.)*+"'
_ITEM = re.compile(rf'(?:{QUOTED_STRING}|\([^()]*+\)|<[^<>]*+>|[^,;\r\n"()<>])*+')
_BARE = r'(?i:mailto:)?+([^\s"(),;<>\[\]\\]++)'
_NAME_FIRST = re.compile(rf'((?:{QUOTED_STRING}|[^"<>])*+)<\s*+{_BARE}\s*+>')
_ADDRESS_FIRST = re.compile(rf"{_BARE}(?:\s*+\(([^()]*+)\))?")
# No longer name can be looked up, and normalising one can take quadratic time.
_MAX_DOMAIN = 1000


def parse(text: str, field: str) -> list[Mailbox]:
    """The mailboxes in a string such as `"Doe, Jane" <jane@example.com>; joe@example.com`."""
    return [_mailbox(item, field) for item in split(text, field)]


def tidy(address: str, field: str) -> str:
    """The address with its domain in lowercase A-labels. The local part is kept, since its case may matter."""
    local, _, domain = address.strip().rpartition("@")
    if not local or not domain:
        raise Invalid(
            f"{field}: {quoted(address)} is not an email address. Write name@example.com, "
            'and put a name that has a comma in quotes: "Doe, Jane" <jane@example.com>.'
        )
    if domain.isascii():
        return f"{local}@{domain.lower()}"
    if len(domain) > _MAX_DOMAIN:
        raise Invalid(f"{field}: {quoted(domain)} is not a valid domain: it is too long.")
    import idna

    try:
        return f"{local}@{idna.encode(domain, uts46=True).decode()}"
    except UnicodeError as error:
        raise Invalid(f"{field}: {quoted(domain)} is not a valid domain: {error}") from error


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def recipients(action: EmailAction) -> list[str]:
    """Every address that gets the email, once each."""
    # A slice is twice as fast as iterating over the field.
    return list({box.address: None for box in action.to[:] + action.cc[:] + action.bcc[:]})


def everyone(action: EmailAction) -> list[Mailbox]:
    """Every mailbox that the email names, whether or not it gets it."""
    shown = action.shown_to[:] + action.shown_cc[:]
    return [action.sender, *action.to[:], *action.cc[:], *action.bcc[:], *action.reply_to[:], *shown]


def display(mailbox: Mailbox) -> str:
    """A mailbox as text that `parse` reads back unchanged."""
    if not mailbox.name:
        return mailbox.address
    return f"{quote(mailbox.name)} <{mailbox.address}>"


def quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def split(text: str, field: str) -> Iterator[str]:
    at = 0
    while at < len(text):
        match = _ITEM.match(text, at)
        assert match  # The pattern also matches nothing.
        at = match.end()
        if text[at : at + 1] not in ",;\r\n":
            raise Invalid(f"{field}: {quoted(text[match.start() :])} has an unmatched {text[at]}.")
        if item := match.group().strip():
            yield item
        at += 1


def _mailbox(item: str, field: str) -> Mailbox:
    if match := _NAME_FIRST.fullmatch(item):
        name, address = match[1].strip(), match[2]
        outside_quotes = re.sub(QUOTED_STRING, "", name)
        if "@" in outside_quotes and name.strip("'").lower() != address.lower():
            raise Invalid(
                f"{field}: {quoted(item)} could be read as two addresses. "
                "Put a comma between them, or put the name in double quotes."
            )
        if re.fullmatch(QUOTED_STRING, name):
            name = re.sub(r"\\(.)", r"\1", name[1:-1])
    elif match := _ADDRESS_FIRST.fullmatch(item):
        address, name = match[1], match[2] or ""
    elif "@" in item:
        raise Invalid(
            f"{field}: cannot tell the address in {quoted(item)}. "
            "Write Name <name@example.com>, with commas between addresses."
        )
    else:
        address, name = item, ""
    return Mailbox(name=name.strip(), address=tidy(address, field))
