"""Flags on where links lead."""

import re
from collections.abc import Iterator

from sendlatch._message.addresses import domain_of
from sendlatch._message.html import Link
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains, urls
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, flag
from sendlatch_sidecar.screening.reading import Reading

# Scripts have a flag of their own.
_ORDINARY_SCHEME = re.compile(
    "https?|ftp|mailto|tel|sms|callto|sips?|facetime(?:-audio)?|geo|maps|webcals?|cid|mid|xmpp|skype|slack|msteams"
    "|zoommtg|zoomus|whatsapp|tg|sgnl|viber|spotify|itms-apps|market|x-apple-data-detectors|about|urn"
    "|javascript|vbscript|data"
)
_DANGEROUS_SCHEME = re.compile(r"[a-z]|file|smb|nfs|afp|davs?|shell|search|jar|mhtml|mk|its|res|ms-.*|.*-ms")
#: Short names that lead only to their owner's site, as a shortener's do not.
_OTHER_NAMES = {"youtu.be": "youtube.com", "x.com": "twitter.com", "fb.com": "facebook.com", "redd.it": "reddit.com"}
_OTHER_NAMES |= {"discord.gg": "discord.com", "instagr.am": "instagram.com", "wa.me": "whatsapp.com"}


def flags(reading: Reading) -> Iterator[Flag]:
    misleading = (claim for link in reading.links if (claim := _false_claim(link)))
    yield from flag("misleading_link", DANGER, "A link names one place and opens another", misleading)
    schemes = {link.target: urls.scheme(link.target) for link in reading.links}
    odd = {url: name for url, name in schemes.items() if name and not _ORDINARY_SCHEME.fullmatch(name)}
    dangerous = [url for url, name in odd.items() if _DANGEROUS_SCHEME.fullmatch(name)]
    yield from flag(
        "program_link", DANGER if dangerous else CHECK, "A link opens a file or a program", [*dangerous, *odd]
    )


def misleads(link: Link) -> bool:
    """Whether the link names one site or mailbox, and goes to another."""
    return _false_claim(link) is not None


def _false_claim(link: Link) -> str | None:
    """A redirect is judged by its own host. Where it says that it will lead is only another claim."""
    named = [name for text in (link.text, *link.variants) for name in urls.named_in(text, link.target)]
    if "@" in link.target:
        named += urls.named_in(urls.user(link.target))
    # An empty target, or a place in the email, leads nowhere.
    if not named or link.target.partition("#")[0] in ("", "mailto:"):
        return None
    boxes = urls.mailboxes(link.target)
    if boxes and (addresses := {_untagged(name) for name in named if "@" in name}):
        other = next((box for box in boxes if _untagged(box) not in addresses), None)
        return other and f"{min(addresses)[:60]} writes to {other}"
    hosts = [domain_of(box) for box in boxes] or [urls.host(link.target)]
    # With several of each, one pair that differs is always among these.
    pairs = [*((name, hosts[0]) for name in named), *((named[0], host) for host in hosts[1:])]
    for name, host in pairs:
        if not _same_site(domain_of(name), host):
            return f"{domains.readable(name)[:60]} opens {host_in_words(host)}"
    return None


def host_in_words(host: str) -> str:
    return domains.with_a_labels(host) or "an unknown host"


def _same_site(named: str, host: str) -> bool:
    named, host = named.removeprefix("www."), host.removeprefix("www.")
    return named == host or _owner(named) == _owner(host)


def _owner(host: str) -> str:
    site = domains.site(host)
    return _OTHER_NAMES.get(site, site)


def _untagged(address: str) -> str:
    return f"{address.partition('@')[0].partition('+')[0]}@{domain_of(address)}"
