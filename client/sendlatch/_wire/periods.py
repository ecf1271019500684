"""Dates as people type them. A day or a month is taken whole, so it ends where the next one starts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import NamedTuple

from sendlatch.errors import Invalid, quoted
from sendlatch.v1.gate_pb2 import Period

When = datetime | date | str

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_UNITS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_CLOCK = re.compile(
    r"(?:^|,? (?:at )?)(\d{1,2})(?=:| ?[ap]m)(?::(\d\d)(?::(\d\d))?)? ?([ap]m)?(?P<zone> ?[+-]\d.*| [a-z].*)?$"
)
# As in a Date header, a name in brackets only repeats the offset.
_OFFSET = re.compile(r"(?:utc|gmt|z)? ?(?:([+-])(\d\d?)(?::?([0-5]\d))?)?(?: \([a-z ]+\))?")
_FORMS = 'Write it as 2027-01-05, "5 Jan 2027", "2027-01-05 14:30", yesterday, "last Tuesday" or 7d.'
_MAX_CHARACTERS = 64
_DAY = timedelta(days=1)


class _Span(NamedTuple):
    """A moment starts and ends at once."""

    start: datetime
    end: datetime


def period(
    since: When | None, until: When | None, zone: tzinfo | None = None, now: datetime | None = None
) -> Period | None:
    """From the start of `since` to the end of `until`, in `zone` or else this machine's. None if neither is given."""
    if not (since or until):
        return None
    reader, found = _Reader(zone, (now or datetime.now(UTC)).astimezone(zone)), Period()
    if since:
        found.since.FromDatetime(start := reader.span("since", since).start)
    if until:
        found.until.FromDatetime(end := reader.span("until", until).end)
    if since and until and end <= start:
        raise Invalid(f"The period would start on {start:%d %b %Y at %H:%M}, and end by then. Swap since and until.")
    return found


def period_in_words(given: Period | None, zone: tzinfo | None = None) -> str:
    """So that people see how their words were read."""

    def in_words(name: str, earlier: timedelta) -> str:
        assert given
        moment = getattr(given, name).ToDatetime(UTC).astimezone(zone)
        if moment.time() == time():
            return f"{moment - earlier:%a %d %b %Y}"
        return f"{moment:%a %d %b %Y, %H:%M:%S}".removesuffix(":00")

    since = in_words("since", timedelta()) if given and given.HasField("since") else None
    until = in_words("until", _DAY) if given and given.HasField("until") else None
    if since and until:
        return f"on {since}" if since == until else f"from {since} to {until}"
    return f"since {since}" if since else f"up to {until}" if until else "at any time"


def day_of(microseconds: int, zone: tzinfo | None = None) -> str:
    return datetime.fromtimestamp(microseconds // 10**6, zone).date().isoformat()


class _Unclear(ValueError):
    """Its message is for the person who typed the date."""


class _Reader:
    def __init__(self, zone: tzinfo | None, now: datetime) -> None:
        self._zone, self._now, self._today = zone, now, now.date()

    def span(self, name: str, when: When) -> _Span:
        try:
            span = self._span(when)
            if not 1970 <= span.start.year < 9000:
                raise _Unclear("is too far from today.")
            return span
        except _Unclear as error:
            raise Invalid(f"{name}: {quoted(str(when))} {error}") from None
        except (ValueError, OverflowError, OSError):
            raise Invalid(f"{name}: {quoted(str(when))} is not a date. {_FORMS}") from None

    def _span(self, when: When) -> _Span:
        if isinstance(when, datetime):
            if when.utcoffset() is None:
                raise _Unclear("has no time zone. Give the datetime one, as with .astimezone().")
            return _Span(when, when)
        if isinstance(when, date):
            return self._days(when, when + _DAY)
        if not isinstance(when, str) or len(when) > _MAX_CHARACTERS:
            raise ValueError(when)
        if re.fullmatch(r"\d+ ?M", when.strip()):
            raise _Unclear("is ambiguous: it could be minutes or months. Write min, or the date.")
        # In ISO 8601, 14.30 has a fraction of an hour, which Python reads as one of a second.
        text = re.sub(r"(?<=[ t])(\d\d?)[.,](\d\d)\b(?![./])", r"\1:\2", " ".join(when.lower().split()))
        if moment := self._moment(text):
            return _Span(moment, moment)
        return self._days(*self._dates(text))

    def _days(self, first: date, after: date) -> _Span:
        return _Span(*(self._placed(datetime.combine(day, time())) for day in (first, after)))

    def _placed(self, local: datetime) -> datetime:
        return local.replace(tzinfo=self._zone) if self._zone else local.astimezone()

    def _moment(self, text: str) -> datetime | None:
        if text == "now":
            return self._now
        if (ago := re.fullmatch(r"(\d{1,6}) ?([a-z]+?)s?(?: ago)?", text)) and ago[2] in _UNITS:
            if ago[2] in ("day", "week"):
                return None  # "3 days ago" is a day, and 3d is 72 hours.
            return self._now.astimezone(UTC) - timedelta(seconds=int(ago[1]) * _UNITS[ago[2]])
        if re.match(r"\d{4}-?\d\d-?\d\d[t ]\d", text):
            with suppress(ValueError):
                moment = datetime.fromisoformat(re.sub(r" ?(z|utc)$| (?=[+-])", _zone_sign, text).upper())
                return moment if moment.tzinfo else self._only(moment)
        if not (clock := _CLOCK.search(text)):
            return None
        hour, minute, second = (int(part or 0) for part in clock.group(1, 2, 3))
        if clock[4]:
            if not 1 <= hour <= 12:
                raise ValueError(text)
            hour = hour % 12 + (12 if clock[4] == "pm" else 0)
        day, after = self._dates(text[: clock.start()] or "today")
        if after - day != _DAY:
            raise ValueError(text)
        local = datetime.combine(day, time(hour, minute, second))
        return local.replace(tzinfo=_offset(clock["zone"])) if clock["zone"] else self._only(local)

    def _only(self, local: datetime) -> datetime:
        first, second = (self._placed(local.replace(fold=fold)) for fold in (0, 1))
        if first.timestamp() != second.timestamp():
            raise _Unclear(f"came twice or never, as the clocks changed. Add its offset, as in {first.isoformat()}.")
        return first

    def _dates(self, text: str) -> tuple[date, date]:
        """The first day that is meant, and the day after the last."""
        today, words = self._today, re.sub(r"(?<=\d)(st|nd|rd|th)\b|,|(?<=[a-z])\.| of\b", "", text)
        if stretch := re.fullmatch("(this|last) (week|month|year)", words):
            return self._stretch(*stretch.groups())
        if re.fullmatch(r"\d{4}", words):
            return _year(int(words))
        if len(words) >= 3 and any(name.startswith(words) for name in _MONTHS):
            number = _place(words, _MONTHS) + 1
            return _month(today.year - (number > today.month), number)
        if (month := re.fullmatch(r"(\d{4})[-/](\d\d?)", words)) is not None:
            return _month(int(month[1]), int(month[2]))
        if (month := re.fullmatch(r"([a-z]+) (\d{4})", words)) is not None:
            return _month(int(month[2]), _place(month[1], _MONTHS) + 1)
        if words in ("yesterday", "today", "tomorrow"):
            day = today + ("yesterday", "today", "tomorrow").index(words) * _DAY - _DAY
        elif ago := re.fullmatch(r"(\d{1,6}) ?(day|week)s?(?: ago)?", words):
            day = today - timedelta(seconds=int(ago[1]) * _UNITS[ago[2]])
        elif weekday := re.fullmatch(r"(last )?([a-z]+)", words):
            back = (today.weekday() - _place(weekday[2], _WEEKDAYS)) % 7
            day = today - (back or (7 if weekday[1] else 0)) * _DAY
        else:
            day = _in_figures(words) or self._with_month(words)
        return day, day + _DAY

    def _stretch(self, which: str, unit: str) -> tuple[date, date]:
        if unit == "week":
            monday = self._today - (self._today.weekday() + (7 if which == "last" else 0)) * _DAY
            return monday, monday + 7 * _DAY
        if unit == "year":
            return _year(self._today.year - (which == "last"))
        within = self._today.replace(day=1) - _DAY if which == "last" else self._today
        return _month(within.year, within.month)

    def _with_month(self, words: str) -> date:
        """Without a year, it is the latest such day that has begun."""
        found = re.fullmatch(
            r"(?:(?P<weekday>[a-z]+) )?(?P<day>\d\d?)[ -](?P<month>[a-z]+)(?:[ -](?P<year>\d{4}))?", words
        )
        found = found or re.fullmatch(
            r"(?:(?P<weekday>[a-z]+) )?(?P<month>[a-z]+) (?P<day>\d\d?)(?: (?P<year>\d{4}))?", words
        )
        if not found:
            raise ValueError(words)
        month, number, today = _place(found["month"], _MONTHS) + 1, int(found["day"]), self._today
        day = date(int(found["year"] or today.year - ((month, number) > (today.month, today.day))), month, number)
        if found["weekday"] and _place(found["weekday"], _WEEKDAYS) != day.weekday():
            raise _Unclear(f"names the wrong weekday: {day} is a {_WEEKDAYS[day.weekday()].title()}.")
        return day


def _zone_sign(found: re.Match[str]) -> str:
    return "z" if found[1] else ""


def _offset(zone: str) -> timezone:
    if not (found := _OFFSET.fullmatch(zone.strip())):
        raise _Unclear("ends in a time zone that is not read. Write its offset, such as +01:00, or UTC.")
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-offset if found[1] == "-" else offset)


def _in_figures(words: str) -> date | None:
    if iso := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", words) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", words):
        return date(*map(int, iso.groups()))
    if not (figures := re.fullmatch(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d\d|\d{4}))?", words)):
        return None
    if len(figures[3] or "") != 4:
        raise _Unclear(f"is ambiguous: it does not show which figure is the day, the month or the year. {_FORMS}")
    first, second, year = map(int, figures.groups())
    day = date(year, min(first, second), max(first, second))
    if day.day <= 12 and first != second:
        other = day.replace(month=day.day, day=day.month)
        raise _Unclear(f"is ambiguous: it could be {day:%d %B} or {other:%d %B}. Write {day} or {other}.")
    return day


def _year(year: int) -> tuple[date, date]:
    return date(year, 1, 1), date(year + 1, 1, 1)


def _month(year: int, month: int) -> tuple[date, date]:
    return date(year, month, 1), date(year + month // 12, month % 12 + 1, 1)


def _place(word: str, names: Sequence[str]) -> int:
    """Of the name that starts with a word of three letters or more."""
    return [len(word) >= 3 and name.startswith(word) for name in names].index(True)
