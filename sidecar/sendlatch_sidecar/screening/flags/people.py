"""Flags on who an email is from and to."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from sendlatch._message import addresses
from sendlatch._message.addresses import domain_of
from sendlatch.v1.action_pb2 import EmailAction, Mailbox
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, NOTE, flag
from sendlatch_sidecar.screening.history import History

_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")


def outsiders(action: EmailAction, own_domains: Sequence[str]) -> list[str]:
    return _not_within(addresses.recipients(action), own_domains)


def _not_within(boxes: list[str], inside: Sequence[str]) -> list[str]:
    return [box for box in boxes if not domains.within(domain_of(box), inside)]


def flags(action: EmailAction, own: Sequence[str], history: History) -> Iterator[Flag]:
    outside = _outside(addresses.recipients(action), own, history)
    home = [*own, domain_of(action.sender.address)]
    posing = [box for box in addresses.everyone(action) if _poses(box)]
    posing.sort(key=lambda box: domains.within(domain_of(box.address), own))
    really = (f"{box.name[:60]} is really {box.address}" for box in posing)
    yield from flag("posing_name", DANGER, "A name poses as another address", really)
    yield from flag("dotless_domain", CHECK, "Looks cut short", (to for to in outside if "." not in domain_of(to)))
    yield from flag("external", NOTE, "Outside your domains", outside)
    yield from flag(
        "new_recipient", NOTE, "Never mailed before", (to for to in outside if not history.has("address", to))
    )
    hidden = [box.address for box in action.bcc]
    leaving = _outside(hidden, own, history)
    yield from flag("bcc", CHECK if leaving else NOTE, "Hidden copy to", [*leaving, *hidden])
    replies = [box.address for box in action.reply_to if box.address.lower() != action.sender.address.lower()]
    leaving = _outside(replies, home, history)
    yield from flag("reply_to", CHECK if leaving else NOTE, "Replies go to", [*leaving, *replies])
    if shown := [box.address for box in (*action.shown_to, *action.shown_cc)]:
        leaving = _outside(shown, home, history)
        label = "Named in To or Cc, and not sent this copy"
        yield from flag("shown_only", CHECK if leaving else NOTE, label, [*leaving, *shown])


def _poses(box: Mailbox) -> bool:
    return "@" in box.name and any(
        posed.lower().strip("'") != box.address.lower() for posed in _ADDRESS.findall(box.name)
    )


def _outside(boxes: list[str], inside: Sequence[str], history: History) -> list[str]:
    """Those at a domain that was never mailed, then new ones at a known domain. Among equals, the rarer domain."""
    boxes = _not_within(boxes, inside)
    if len(boxes) < 2:
        return boxes
    count = Counter(map(domain_of, boxes))
    return sorted(
        boxes,
        key=lambda box: (history.has("address", box), history.has("domain", domain_of(box)), count[domain_of(box)]),
    )
