"""Makes an action go to the people of an SMTP envelope, whatever its headers say."""

from collections.abc import Iterable

from sendlatch._message import addresses
from sendlatch.errors import Invalid
from sendlatch.v1.action_pb2 import EmailAction, Mailbox


def parse(envelope: str | Iterable[str | Mailbox]) -> list[str]:
    found: list[str] = []
    for item in [envelope] if isinstance(envelope, str) or not isinstance(envelope, Iterable) else envelope:
        if isinstance(item, Mailbox):
            found.append(addresses.tidy(item.address, "envelope"))
        elif isinstance(item, str):
            found += [box.address for box in addresses.parse(item, "envelope")]
        else:
            raise Invalid(f"envelope: expected addresses as strings, and got {type(item).__name__}.")
    if not found:
        raise Invalid("envelope: it is empty, so nobody would get the email.")
    return list(dict.fromkeys(found))


def deliver_only_to(action: EmailAction, envelope: list[str]) -> None:
    """Those whom To and Cc do not name become Bcc. Those whom the envelope lacks stay named, and get nothing."""
    spellings = {address.lower(): address for address in envelope} | {address: address for address in envelope}

    def spelt(box: Mailbox) -> str | None:
        return spellings.get(box.address) or spellings.get(box.address.lower())

    for people, shown in ((action.to, action.shown_to), (action.cc, action.shown_cc)):
        shown.extend(box for box in people if not spelt(box))
        getting = [Mailbox(name=box.name, address=address) for box in people if (address := spelt(box))]
        del people[:]
        people.extend(getting)
    named = {box.address for box in (*action.to, *action.cc)}
    names = {spelt(box): box.name for box in action.bcc}
    del action.bcc[:]
    action.bcc.extend(Mailbox(name=names.get(one, ""), address=one) for one in envelope if one not in named)
