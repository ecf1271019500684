"""The marks that a sent email leaves, so that later ones can be compared with it.

Marks are digests, so they can stay when retention removes the emails.
"""

import hashlib
from typing import NamedTuple

from sendlatch._message import addresses
from sendlatch_sidecar.screening.domains import skeleton


class History(NamedTuple):
    """Which of an email's marks earlier emails have left."""

    found: frozenset[str] = frozenset()

    def has(self, kind: str, value: str) -> bool:
        return mark(kind, value) in self.found


def mark(kind: str, value: str) -> str:
    return "sent:" + hashlib.sha256(f"{kind} {value.lower()}".encode()).hexdigest()[:24]


def marks(outsiders: list[str], message_digest: str) -> list[str]:
    """`message_digest` is the email's fingerprint without its task, actor and tool."""
    domains = sorted({addresses.domain_of(address) for address in outsiders})
    return [
        mark("email", message_digest),
        *(mark("address", address) for address in outsiders),
        *(mark("domain", domain) for domain in domains),
        *(mark("skeleton", skeleton(domain)) for domain in domains),
    ]
