"""Flags on who an email is from and to."""

import re
from collections.abc import Iterator, Sequence

from sendlatch._message import addresses
from sendlatch._message.addresses import domain_of
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, NOTE, flag
from sendlatch_sidecar.screening.history import History

_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")


def outsiders(action: EmailAction, own_domains: Sequence[str]) -> list[str]:
    return [to for to in addresses.recipients(action) if not domains.within(domain_of(to), own_domains)]


def flags(action: EmailAction, own: Sequence[str], history: History) -> Iterator[Flag]:
    outside = outsiders(action, own)
    everyone = [action.sender, *action.to, *action.cc, *action.bcc, *action.reply_to]
    foreign = [d for d in dict.fromkeys(domain_of(box.address) for box in everyone) if not domains.within(d, own)]
    home = [*own, domain_of(action.sender.address)]
    yield from flag("lookalike_domain", DANGER, "Looks like another domain", _lookalikes(foreign, own or home, history))
    yield from flag(
        "mixed_script",
        DANGER,
        "Mixes alphabets",
        (domains.spelled_out(domain) for domain in foreign if domains.mixes_scripts(domain)),
    )
    yield from flag(
        "posing_name",
        DANGER,
        "A name poses as another address",
        (
            f"{box.name} is really {box.address}"
            for box in everyone
            if any(posed.lower().strip("'") != box.address.lower() for posed in _ADDRESS.findall(box.name))
        ),
    )
    yield from flag("dotless_domain", CHECK, "Looks cut short", (to for to in outside if "." not in domain_of(to)))
    yield from flag("external", NOTE, "Outside your domains", outside)
    yield from flag(
        "new_recipient", NOTE, "Never mailed before", (to for to in outside if not history.has("address", to))
    )
    hidden = [box.address for box in action.bcc]
    yield from flag("bcc", CHECK if set(hidden) & set(outside) else NOTE, "Hidden copy to", hidden)
    replies = [box.address for box in action.reply_to if box.address.lower() != action.sender.address.lower()]
    leaves = any(not domains.within(domain_of(address), home) for address in replies)
    yield from flag("reply_to", CHECK if leaves else NOTE, "Replies go to", replies)


def _lookalikes(foreign: list[str], own: Sequence[str], history: History) -> Iterator[str]:
    for domain in foreign:
        if history.has("domain", domain):
            continue
        if original := next(
            (ours for ours in own if not domains.within(domain, [ours]) and domains.imitates(domain, ours)), None
        ):
            yield f"{domains.spelled_out(domain)} is not {domains.readable(original)}"
        elif history.has("skeleton", domains.skeleton(domain)):
            yield f"{domains.spelled_out(domain)} is not the similar domain that you have mailed"
