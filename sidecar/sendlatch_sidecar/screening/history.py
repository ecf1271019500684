"""The marks that a sent email leaves, so that later ones can be compared with it.

Marks are digests, so they can stay when retention removes the emails.
"""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import orjson

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch_sidecar.screening.characters import normalised, without_invisible
from sendlatch_sidecar.screening.domains import site, skeleton
from sendlatch_sidecar.screening.reading import Reading


class History(NamedTuple):
    """Which of an email's marks earlier emails have left."""

    found: frozenset[str] = frozenset()

    def has(self, kind: str, value: str) -> bool:
        return bool(self.found) and mark(kind, value) in self.found

    def has_only_similar(self, host: str) -> bool:
        """Whether a domain that looks like this one has been mailed, and this one has not."""
        if not self.found:
            return False
        names = {host, site(host)}
        if any(self.has("domain", name) for name in names):
            return False
        return any(self.has("skeleton", skeleton(name)) for name in names)


def mark(kind: str, value: str) -> str:
    return "sent:" + hashlib.sha256(f"{kind} {value.lower()}".encode()).hexdigest()[:24]


def marks(outsiders: list[str], message_digest: str) -> list[str]:
    return [
        mark("email", message_digest),
        *(mark("address", address) for address in outsiders),
        *domain_marks(map(addresses.domain_of, outsiders)),
    ]


def domain_marks(hosts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([one for host in hosts for one in _marks_of_host(host)]))


@lru_cache(4096)
def _marks_of_host(host: str) -> list[str]:
    names = (host, site(host))
    return [*(mark("domain", name) for name in names), *(mark("skeleton", skeleton(name)) for name in names)]


def digest_as_seen(action: EmailAction, reading: Reading) -> str:
    """The same for emails that a recipient would call the same, whatever their spacing, markup, names and order."""
    page = reading.page
    bodies = [reading.text, page.shown] if reading.whole else [action.text, action.html]
    seen = [
        [action.sender.address.lower()],
        {address.lower() for address in addresses.recipients(action)},
        [_as_seen(action.subject)],
        set(map(_as_seen, filter(None, bodies))) - {""},
        {link.target for link in page.links}.union(page.remote),
        [file.filename + hashlib.sha256(file.content).hexdigest() for file in action.attachments],
    ]
    return hashlib.sha256(orjson.dumps([sorted(part) for part in seen])).hexdigest()


def _as_seen(text: str) -> str:
    return " ".join(normalised("NFC", without_invisible(text)).split())
