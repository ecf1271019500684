"""Flags on where links lead."""

from collections.abc import Iterator

from sendlatch._message.addresses import domain_of
from sendlatch._message.html import Link
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains, urls
from sendlatch_sidecar.screening.flags.making import DANGER, flag
from sendlatch_sidecar.screening.reading import Reading


def flags(reading: Reading) -> Iterator[Flag]:
    misleading = (claim for link in reading.links if (claim := _false_claim(link)))
    yield from flag("misleading_link", DANGER, "A link names one place and opens another", misleading)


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
    return named == host or domains.site(named) == domains.site(host)


def _untagged(address: str) -> str:
    return f"{address.partition('@')[0].partition('+')[0]}@{domain_of(address)}"
