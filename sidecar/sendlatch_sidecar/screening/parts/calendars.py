"""Reads a calendar file, an event at a time. A property that is not known here is shown as it is written.

icalendar splits the lines and reads their values. Its reader of whole files is not used: that one passes over
faults, and keeps every time zone that it meets for the life of the process.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes

from icalendar.parser import Contentline

from sendlatch._message import addresses, invitation
from sendlatch._message.html import Link
from sendlatch.errors import Invalid, quoted
from sendlatch.v1.action_pb2 import Attachment, Mailbox
from sendlatch_sidecar.screening.parts import times
from sendlatch_sidecar.screening.parts.content import Budget, Content, Field, text_of

_ENTRIES = ("VEVENT", "VTODO", "VJOURNAL", "VFREEBUSY")
_TIMES = {"DTSTART": "Starts", "DTEND": "Ends", "DUE": "Due", "DURATION": "Lasts", "RECURRENCE-ID": "Replaces"}
_TIMES |= {"RDATE": "Also on", "EXDATE": "Not on", "TRIGGER": "Due"}
_RULES = {"RRULE": "Repeats", "EXRULE": "Except"}
_PEOPLE = {"ORGANIZER": "Organiser", "ATTENDEE": "Attendee"}
_LINKS = {"URL": "Link", "ATTACH": "Attached", "CONFERENCE": "Call", "IMAGE": "Image", "LINK": "Link"}
#: In the order in which they are shown.
_LABELS = {"SUMMARY": "Title", **_TIMES, **_RULES, "LOCATION": "Place", **_PEOPLE, **_LINKS}
_ORDER = {name: position for position, name in enumerate(_LABELS)}
_ONCE = {"SUMMARY", "DTSTART", "DTEND", "DUE", "DURATION", "LOCATION", "ORGANIZER", "DESCRIPTION", "X-ALT-DESC"}
_ONCE |= {"UID", "URL", "STATUS", "RECURRENCE-ID", "RRULE"}
_BOOKKEEPING = {"UID", "DTSTAMP", "CREATED", "LAST-MODIFIED", "SEQUENCE", "PRODID", "VERSION", "CALSCALE", "TRANSP"}
# Outlook's switches, which are no words for a reader.
_SWITCH = re.compile(r"X-(?:MICROSOFT|MS)-[A-Z-]+:(?:-?\d+|TRUE|FALSE|BUSY|FREE|TENTATIVE)")
_PLAIN_PARAMETERS = {"CN", "TZID", "VALUE", "LANGUAGE", "RSVP", "X-NUM-GUESTS", "FMTTYPE"}
_USUAL = {("ROLE", "REQ-PARTICIPANT"), ("PARTSTAT", "NEEDS-ACTION"), ("CUTYPE", "INDIVIDUAL")}
_MORE_PEOPLE = ("EMAIL", "SENT-BY", "DELEGATED-TO", "DELEGATED-FROM", "MEMBER")
_METHODS = {"REQUEST": "Asks for an answer", "CANCEL": "Cancels it", "REPLY": "Answers an invitation"}
_METHODS |= {"PUBLISH": "Asks for no answer", "COUNTER": "Proposes a change"}
# Stricter than icalendar, whose guesses at a faulty line are not every program's.
_VALUE = r'(?:"[^"]*+"|(?:[^";:,\\]|\\(?![";:]))*+)'
_PARAMETER = re.compile(rf";([A-Za-z0-9-]++)={_VALUE}(?:,{_VALUE})*+")
_LINE = re.compile(rf"[A-Za-z0-9-]++(?P<parameters>(?:{_PARAMETER.pattern})*+):")
# Google Calendar shows a description as HTML.
_TAG = re.compile(r"(?i)<(?:a|b|i|u|p|br|ul|ol|li|div|span|font|img|html|table|strong|em|h[1-6])[\s/>]")
# A line costs as much to read and show as this much text.
_LINE_COST = 40


class _Property(NamedTuple):
    name: str
    parameters: dict[str, str]
    value: str
    #: The component inside the event that holds it, such as VALARM.
    inside: str


def read(file: Attachment, title: str, budget: Budget) -> Iterator[Content]:
    budget.opened.spend(len(file.content))
    text = text_of(invitation.unfolded(file.content), file.content_type, budget.text)
    budget.text.spend(_LINE_COST * text.count("\n"))
    calendar = _Calendar(text, budget)
    methods = {found.value.strip().upper() for found in calendar.own if found.name == "METHOD"}
    typed = invitation.parameters(file).get("method", "").strip('"').upper()
    if len(methods) > 1 or (typed and methods != {typed}):
        calendar.faults.append("Its METHOD is missing or disputed, so programs differ on whether it is an invitation.")
    if re.search(r"\r|\n\n[ \t]", text) or re.search(rb"\n\r?\n[ \t]", file.content):
        calendar.faults.append("It has a line end that calendar programs read in different ways.")

    entries = calendar.entries or [[]]
    for number, entry in enumerate(entries, 1):
        content = Content(title if len(entries) == 1 else f"{title}, event {number} of {len(entries)}")
        once = [found.name for found in entry if found.name in _ONCE and not found.inside]
        if twice := sorted(name for name in set(once) if once.count(name) > 1):
            content.unread.append(f"It has more than one {twice[0]}, and calendar programs differ on which counts.")
        if number == 1:
            entry += calendar.own
            content.unread += calendar.faults
        for found in sorted(entry, key=lambda one: (bool(one.inside), _ORDER.get(one.name, len(_ORDER)))):
            _add(found, content, calendar.zones)
        yield content


class _Calendar:
    """The properties of a file, by the event that they belong to."""

    def __init__(self, text: str, budget: Budget) -> None:
        self.entries: list[list[_Property]] = []
        #: The calendar's own, and any that belong to nothing.
        self.own: list[_Property] = []
        #: The offsets from UTC that the file gives to each of its time zones.
        self.zones: times.Zones = {}
        self.faults: list[str] = []
        self._budget = budget
        self._open: list[tuple[str, list[_Property]]] = []
        self._offsets: set[str] = set()
        for line in filter(str.strip, text.split("\n")):
            self._take(line)
        if self._open or not self.entries:
            self.faults.append("It is cut short, or holds no event.")

    def _take(self, line: str) -> None:
        component, properties = self._open[-1] if self._open else ("", self.own)
        try:
            name, parameters, value = _split(line)
        except ValueError:
            self.faults.append(f"Calendar programs differ on the line {quoted(line)}.")
            properties.append(_Property("Unclear line", {}, line, ""))
            return
        named = value.strip().upper()[:40]
        if name in ("BEGIN", "END") and not re.fullmatch("[A-Za-z0-9-]{1,40}", value):
            self.faults.append(f"Calendar programs differ on the line {quoted(line)}.")
        if name == "BEGIN":
            self._begin(named, component, properties)
        elif name == "END" and component == named:
            self._open.pop()
        elif component == "VTIMEZONE" and name == "TZID":
            self._offsets = self.zones.setdefault(value, set())
        elif component in ("STANDARD", "DAYLIGHT") and name == "TZOFFSETTO":
            self._offsets.add(value)
        elif not (component in ("VTIMEZONE", "STANDARD", "DAYLIGHT") and name in times.ZONE_PROPERTIES):
            if name == "END" or not component:
                self.faults.append(f"The line {quoted(line)} is out of place.")
            if (name, value.strip()) == ("VERSION", "1.0"):
                self.faults.append("It is in the older vCalendar format.")
            inside = "" if component in (*_ENTRIES, "VCALENDAR") else component
            properties.append(_Property(name, parameters, value, inside))

    def _begin(self, component: str, outer: str, properties: list[_Property]) -> None:
        proper = {"VCALENDAR": "", "STANDARD": "VTIMEZONE", "DAYLIGHT": "VTIMEZONE", "VTIMEZONE": "VCALENDAR"}
        if outer != ("VCALENDAR" if component in _ENTRIES else proper.get(component, outer)):
            self.faults.append(f"Its {component} is out of place.")
        if component in _ENTRIES:
            self._budget.pieces.spend(1)
            self.entries.append(properties := [])
        self._open.append((component, properties))


def _split(line: str) -> tuple[str, dict[str, str], str]:
    if not (start := _LINE.match(line)):
        raise ValueError(line)
    name, given, value = Contentline(line).parts()
    parameters = {key: ", ".join(one) if isinstance(one, list) else str(one) for key, one in given.items()}
    if len(parameters) != len(_PARAMETER.findall(start["parameters"])):
        raise ValueError(line)
    return name.upper(), parameters, value


def _add(found: _Property, content: Content, zones: times.Zones) -> None:
    name, parameters, value, inside = found
    if name in _BOOKKEEPING or _SWITCH.fullmatch(f"{name}:{value}"):
        return
    label = _LABELS.get(name) or name.removeprefix("X-").replace("-", " ").capitalize()
    if inside:
        label = f"{'Reminder' if inside == 'VALARM' else inside.capitalize()}: {label.lower()}"
    more = {key: one for key, one in parameters.items() if key not in _PLAIN_PARAMETERS and (key, one) not in _USUAL}

    if parameters.get("ENCODING", "8BIT").upper() != "8BIT" or parameters.get("CHARSET", "UTF-8").upper() != "UTF-8":
        content.unread.append(f"Its {name} is encoded, or is a file inside the file.")
        if parameters.get("ENCODING", "").upper() == "BASE64":
            value = f"({len(value) * 3 // 4:,} bytes)"
    elif name in _LINKS:
        content.links.append(Link("", value.strip()))
    if other := more.pop("ALTREP", ""):
        _add_other_form(other, content)

    if name in _PEOPLE:
        value = _add_person(found, content)
    elif name in _TIMES or name in _RULES:
        try:
            zone = parameters.get("TZID", "")
            value = times.rule_in_words(value) if name in _RULES else times.in_words(value, zone, zones)
        except ValueError as fault:
            content.unread.append(f"Its {name} is unclear: {str(fault)[:200].rstrip('.')}.")
            value = f"{value} {zone}".strip()
    elif name == "METHOD":
        label, value = "Kind", f"{_METHODS[value]} ({value})" if value in _METHODS else value
    elif (name, value.upper()) == ("ACTION", "PROCEDURE"):
        content.active.append("a reminder that runs a program")
    elif name in ("DESCRIPTION", "X-ALT-DESC", "STYLED-DESCRIPTION") and not inside:
        is_html = name != "DESCRIPTION" or _TAG.search(value)
        if is_html:
            _add_html(value, content)
        if name != "DESCRIPTION":
            value = ""
        elif is_html:
            label = "Description, as written"
        elif not content.text:
            content.text, value = value, ""
    if name not in _PEOPLE and "CN" in parameters:
        more["CN"] = parameters["CN"]
    if more:
        value += f" ({'; '.join(f'{key.lower()}: {one}' for key, one in more.items())})"
    if value.strip():
        content.fields.append(Field(label, value))


def _add_html(html: str, content: Content) -> None:
    """Two documents cannot be read as one, since the first could leave a comment open."""
    if not content.html:
        content.html = html
    elif html != content.html:
        content.fields.append(Field("Other description", html))
        content.unread.append("It has two descriptions in HTML, and calendar programs differ on which they show.")


def _add_other_form(target: str, content: Content) -> None:
    """Thunderbird keeps a description's HTML in this parameter, and shows it in place of the text."""
    kind, _, data = target.partition(",")
    if kind.lower() == "data:text/html":
        with suppress(UnicodeError):
            _add_html(unquote_to_bytes(data).decode(), content)
            return
    if kind.lower().startswith("data:"):
        content.unread.append("It has another form of its text that is encoded.")
    else:
        content.links.append(Link("", target))


def _add_person(found: _Property, content: Content) -> str:
    """Gives the person in words."""
    others = [one for key in _MORE_PEOPLE for one in found.parameters.get(key, "").split(",") if one.strip()]
    person = Mailbox(name=found.parameters.get("CN", ""), address=_address(found.value))
    people = [person, *(Mailbox(address=_address(one)) for one in others)]
    # Apple names a person by an id, and gives the address in a parameter.
    if "@" not in person.address and "EMAIL" in found.parameters:
        person.address = _address(found.parameters["EMAIL"])
    (content.organisers if found.name == "ORGANIZER" else content.attendees).extend(people)
    return addresses.display(person) if person.name != person.address else person.address


def _address(uri: str) -> str:
    address = unquote(re.sub("(?i)^mailto:", "", uri.strip()))
    try:
        return addresses.tidy(address, "attendee")
    except Invalid:
        return address
