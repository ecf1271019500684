"""Flags on what a mail program shows of the attachments.

Their words, links and domains are screened with the email's own, since its reading holds them. The rest is here.
"""

from collections.abc import Iterator, Sequence

from sendlatch._message import addresses
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening import domains, urls
from sendlatch_sidecar.screening.flags import files, markup, people
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, NOTE, flag
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.reading import Part, Reading


def flags(action: EmailAction, reading: Reading, own: Sequence[str], history: History) -> Iterator[Flag]:
    """One of each kind, from the part where it is worst."""
    by_kind: dict[str, list[tuple[Flag, Part]]] = {}
    for part in reading.parts:
        for found in _of_part(part):
            by_kind.setdefault(found.kind, []).append((found, part))
    for raised in by_kind.values():
        worst, part = max(raised, key=lambda pair: pair[0].level)
        others = len({id(other) for _, other in raised}) - 1
        where = part.content.title[:120] + (f" (and {others} more)" if others else "")
        yield Flag(kind=worst.kind, level=worst.level, detail=f"{where}. {worst.detail}")
    yield from _people(action, reading, own, history)


def _of_part(part: Part) -> Iterator[Flag]:
    content, reading = part.content, part.reading
    yield from flag("unchecked", NOTE if content.download else CHECK, "Not all was read", content.unread)
    if content.download:
        return
    yield from flag("active_content", DANGER, "It holds", [*content.active, *urls.scripts(content.links)])
    yield from markup.flags(reading)
    yield from files.programs(content.files)


def _people(action: EmailAction, reading: Reading, own: Sequence[str], history: History) -> Iterator[Flag]:
    """A calendar program sends answers to the organiser, and may write to every attendee."""
    organisers = [box for part in reading.parts for box in part.content.organisers]
    attendees = [box for part in reading.parts for box in part.content.attendees]
    if not organisers and not attendees:
        return
    named = [box for box in (*organisers, *attendees) if "@" in box.name]
    posing = (found for found in people.flags(EmailAction(to=named), own, history) if found.kind == "posing_name")
    for found in posing:
        yield Flag(kind=found.kind, level=found.level, detail=f"In an invitation. {found.detail}")

    def is_outside(address: str) -> bool:
        return address.count("@") != 1 or not domains.within(addresses.domain_of(address), own)

    sender = action.sender.address.lower()
    known = {sender, *map(str.lower, addresses.recipients(action))}
    for label, listed in (
        ("An invitation's organiser is not the sender", [b.address for b in organisers if b.address.lower() != sender]),
        ("Invited, and not a recipient", [b.address for b in attendees if b.address.lower() not in known]),
    ):
        level = CHECK if any(map(is_outside, listed)) else NOTE
        yield from flag("invitee", level, label, sorted(listed, key=is_outside, reverse=True))
