"""Reads an entry of the suppression list as people type it."""

import re
import unicodedata
from typing import Literal
from urllib.parse import unquote

from sendlatch._message import addresses
from sendlatch.errors import Invalid, quoted
from sendlatch_sidecar.core.suppression import MAX_LABELS
from sendlatch_sidecar.screening.characters import INVISIBLE
from sendlatch_sidecar.screening.domains import is_public_suffix, is_top_level
from sendlatch_sidecar.screening.validation import check_address

_MAX_CHARACTERS = 1000
# Nearly every row of a long list, which then needs no parsing.
_PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]*@[A-Za-z0-9.-]*[A-Za-z]")
_WHOLE_DOMAIN = re.compile(r"(?:\*?@)?(?:\*?\.)?([^\s@<>\"(),;:/*]+)")
_WWW = re.compile(r"^www\.", re.IGNORECASE)
_LINK = re.compile(r"mailto:([^?\s>]*)(?:\?[^\s>]*)?", re.IGNORECASE)
# In quotes, with a spreadsheet's marks for text, or as Exchange exports it.
_WRAPPED = re.compile(r"'([^']*)'|=?\"([^\"]*)\"|\u201c([^\u201d]*)\u201d|(?:'|smtp:)(\S+)", re.IGNORECASE)
_FORMS = "Write jane@example.com, or example.com for a whole domain."


def entry_of(typed: str) -> str:
    """One address, or a domain without an @, in the form that the list keeps."""
    entries = entries_in(typed)
    if len(entries) > 1:
        raise Invalid(f"{quoted(typed)} has {len(entries)} addresses. Give them one by one.")
    return entries[0]


def as_typed(entry: str) -> str:
    """Text that is read back as this entry. Without its @, a domain with an unknown ending would be refused."""
    return entry if "@" in entry else f"@{entry}"


def entries_in(typed: str) -> list[str]:
    """As `entry_of`, for text that may name several people, as a To line does."""
    if _PLAIN.fullmatch(typed):
        return [_checked(typed)]
    if len(typed) > _MAX_CHARACTERS:
        raise Invalid(f"{quoted(typed)} is too long for an address.")
    # With a full-width @, the whole address was typed in that mode.
    form: Literal["NFC", "NFKC"] = "NFKC" if "\uff20" in typed else "NFC"
    text = unicodedata.normalize(form, _LINK.sub(lambda link: unquote(link[1]), typed)).strip()
    # Copying from a page brings along characters that nobody sees, and that no address may have.
    text = INVISIBLE.sub("", text).strip()
    text = text.replace("\u2019", "'")  # A phone curls the apostrophe of o'brien@, and that entry would stop nothing.
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[wrapped.lastindex or 0].strip()
    if domain := _WHOLE_DOMAIN.fullmatch(text):
        # Nobody gets mail at a site's www, so that entry would stop nothing.
        name = domain[1] if "@" in text else _WWW.sub("", domain[1])
        return [_domain(name.rstrip("."), typed)]
    if "@" not in text:
        raise Invalid(f"{quoted(typed)} is neither an address nor a domain. {_FORMS}")
    if all(map(_PLAIN.fullmatch, words := text.split())):
        return [*map(_checked, words)]
    if text.count("@") == 1 and text.endswith(">"):
        text = text[max(text.rfind("<"), 0) :]  # The name is not kept, so it need not be quoted as mail would have it.
    try:
        found = [box.address for box in addresses.parse(text, "address")]
    except Invalid as error:
        raise Invalid(str(error).removeprefix("address: ")) from None
    if any("*" in address for address in found):
        raise Invalid(f"{quoted(typed)} is a pattern, and the list has none. {_FORMS}")
    return [_checked(address.rstrip(".")) for address in found]


def _checked(address: str) -> str:
    try:
        check_address(address := address.lower())
    except Invalid as fault:
        raise Invalid(f"{quoted(address)} is not an address: {fault}.") from None
    return address


def _domain(name: str, typed: str) -> str:
    try:
        check_address(address := addresses.tidy(f"a@{name}", "domain"))
    except Invalid:
        raise Invalid(f"{quoted(typed)} is neither an address nor a domain. {_FORMS}") from None
    domain = addresses.domain_of(address)
    if "@" not in typed and not ("." in domain and is_top_level(domain.rpartition(".")[2])):
        # Such as "jane.doe", which would be taken for a domain and stop nothing.
        raise Invalid(f"{quoted(typed)} is neither an address nor a known kind of domain. For a domain, put @ first.")
    if is_public_suffix(domain):
        raise Invalid(f"{quoted(domain)} would cover every domain under it. A deny rule in the policy can do that.")
    if domain.count(".") >= MAX_LABELS:
        raise Invalid(f"{quoted(domain)} has more than {MAX_LABELS} parts. Give a domain that it is under.")
    return domain
