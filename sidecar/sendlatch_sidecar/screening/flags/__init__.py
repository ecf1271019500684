"""What a reviewer could miss. Flags never refuse an email, and are ranked so that ordinary mail is quiet."""

from collections.abc import Sequence

from sendlatch._message import headers
from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening.flags import bodies, files, links, lookalikes, markup, parts, people, wording
from sendlatch_sidecar.screening.flags.making import CHECK, NOTE
from sendlatch_sidecar.screening.history import History
from sendlatch_sidecar.screening.reading import Reading

KINDS = {"lookalike_domain", "mixed_script", "posing_name", "misleading_link", "active_content", "executable"}
KINDS |= {"inline_text", "invisible_characters", "hidden_text", "bodies_differ", "template", "sent_before"}
KINDS |= {"unchecked", "bcc", "reply_to", "external", "new_recipient", "remote_images", "dotless_domain"}
KINDS |= {"preview_line", "invitee", "asked_again", "program_link", "shown_only", "dropped_headers"}
_MAX_NAMED = 20


def flags(
    action: EmailAction, reading: Reading, own_domains: Sequence[str], history: History, message_digest: str
) -> list[Flag]:
    """Most serious first."""
    found = [
        *lookalikes.flags(action, reading, own_domains, history),
        *people.flags(action, own_domains, history),
        *(links.flags(reading) if reading.links else ()),
        *(markup.flags(reading) if action.html or not reading.whole else ()),
        *bodies.flags(reading),
        *wording.flags(action, reading),
    ]
    if action.dropped_headers:
        found.append(_dropped(action))
    if action.attachments:
        found += [*files.programs(reading.files), *files.inline_texts(reading.files)]
        found += parts.flags(action, reading, own_domains, history)
    if history.has("email", message_digest):
        found.append(Flag(kind="sent_before", level=CHECK, detail="This same email has been sent before."))
    return _ranked(found)


def _ranked(found: list[Flag]) -> list[Flag]:
    return sorted(found, key=lambda flag: -flag.level)


def _dropped(action: EmailAction) -> Flag:
    names = sorted(headers.dropped_names(action), key=lambda name: not headers.steers_delivery(name))
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    detail = f"These headers were dropped, and are not sent: {', '.join(names[:_MAX_NAMED])}{more}."
    return Flag(kind="dropped_headers", level=CHECK if headers.steers_delivery(names[0]) else NOTE, detail=detail)


def as_asked_again(found: list[Flag]) -> list[Flag]:
    detail = "The agent is asking again for an email that it says was sent or rejected. No rule may allow it."
    return _ranked([Flag(kind="asked_again", level=CHECK, detail=detail), *found])


def as_copy(found: list[Flag]) -> list[Flag]:
    """An email's flags if another like it turns out to be on its way, which only the transaction can know."""
    if any(flag.kind == "sent_before" for flag in found):
        return found
    copy = Flag(kind="sent_before", level=CHECK, detail="This same email is already waiting, or on its way.")
    return _ranked([*found, copy])
