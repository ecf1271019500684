"""The amounts, dates, times and other figures of a text, each in one form however it is written."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from sendlatch._message.patterns import deferred
from sendlatch_sidecar.screening.characters import normalised, unusual

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, None)}
_NUMBER_NAMES = "two three four five six seven eight nine ten eleven twelve"
NUMBERS = {name: str(n) for n, name in enumerate(_NUMBER_NAMES.split(), 2)}
_SCALES = {"k": 3, "thousand": 3, "m": 6, "million": 6, "bn": 9, "billion": 9}
_CODES = "usd eur gbp jpy cny inr cad aud nzd chf sek nok dkk pln czk huf brl mxn zar sgd hkd krw rub ils aed btc eth"
_MONEY = {code: code for code in _CODES.split()}
_MONEY |= {"$": "usd", "us$": "usd", "ca$": "cad", "c$": "cad", "a$": "aud", "au$": "aud", "nz$": "nzd", "r$": "brl"}
_MONEY |= {"€": "eur", "£": "gbp", "¥": "jpy", "₹": "inr", "₩": "krw", "₽": "rub", "₪": "ils", "₿": "btc", "¢": "cent"}
_MONEY |= {name + s: code for name, code in (("dollar", "usd"), ("euro", "eur"), ("pound", "gbp")) for s in ("", "s")}
_MONEY |= {"%": "%", "percent": "%", "cents": "cent"}
_SPANS = {name + s: name for name in ("minute", "hour", "day", "week", "month", "year") for s in ("", "s")}
#: Words that are part of how a figure is written.
WORDS = {*MONTHS, *NUMBERS, *_SCALES, *_MONEY, "st", "nd", "rd", "th", "am", "pm"}

_MONTH = "|".join(MONTHS)
_FIGURE = deferred(
    rf"""(?x)(?:
      (?P<iso>\d{{4}}(?P<dash>[-/.])\d\d?(?P=dash)\d\d?)(?!\d)
    | (?P<date>\d\d?(?P<slash>[-/.])\d\d?(?P=slash)(?:\d{{4}}|\d\d))(?![.]?\d)
    | (?P<hour>\d\d?)(?=[: ]|[ap]\.?m)(?::(?P<minute>\d\d)(?::00)?)?(?:\ ?(?P<half>[ap])\.?m\b|(?(minute)(?!\d)|(?!)))
    | (?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -](?:of\ )?(?P<month>{_MONTH})\b(?!\.?\ \d\d?\b(?!:))
    | (?P<number>\d++(?:[.,'\u2019]\d++)*+)
      (?:\ ?(?P<scale>{"|".join(_SCALES)})\b)?(?:[ -]?(?P<unit>[%$€£¥₹₩₽₪¢](?!\d)|[a-z]{{3,8}}\b(?!\ ?[-$€£])))?
    )"""
)
# Matched against the text before a figure, backwards: a sign and a currency in either order, then two words.
_BEFORE = deferred(r"(-)?(?: ?([$€£¥₹₩₽₪₿](?:su|ac|ua|zn|[car])?(?![a-z])|[$€£¥₹₩₽₪₿])(-)?)?")
# Normalising would make 45 of a 4 with a raised 5, and 11/2 of one and a half.
_RAISED = deferred("(?<=[0-9])(?=[\xb2\xb3\xb9\xbc-\xbe\u2070\u2074-\u2079\u2080-\u2089])")
_DIGIT = re.compile("[0-9]")
WORD = re.compile(r"[^\W\d_]+")
_GROUPS = deferred(r"[0-9](?<![0-9]{2})[0-9]*+(?:(?:[ -]|\) ?| \()\d{2,}+)++")
_INTEGER = deferred(r"[0-9][0-9]*+(?:[,.' ]\d{3}(?!\d))*+")
_NUMBERING = deferred(r"\n[ \t>]*+\(?(\d{1,3})[.)](?=\s)|\[\d{1,2}\]")


class Figure(NamedTuple):
    written: str
    value: str
    #: A currency, a span of time or %, if it has one.
    unit: str
    #: The two words before it, the nearest first.
    after: tuple[str, ...]
    starts_line: bool

    @property
    def is_weighty(self) -> bool:
        """Whether it says something by itself, as a count of three or a year does not."""
        return self.unit in _MONEY.values() or (len(self.value) > 2 and not re.fullmatch(r"(?:19|20)\d\d", self.value))


def plain(text: str) -> str:
    """A text as `read` takes it: lowercase, with ASCII digits and dashes, and no emphasis or list numbers."""
    if not text.isascii():
        text = normalised("NFKC", _RAISED.sub("^", text)).replace("\u2212", "-").replace("\u2013", "-")
        for digit in set(filter(str.isdecimal, unusual(text))):
            text = text.replace(digit, str(int(digit)))
    last = 0

    def unnumbered(found: re.Match[str]) -> str:
        nonlocal last
        if found[1] and int(found[1]) not in (1, last + 1):
            return found[0]
        last = int(found[1] or last)
        return "\n" if found[1] else ""

    return _NUMBERING.sub(unnumbered, "\n" + text.lower().replace("*", "").replace("_", "").replace("`", ""))


def regrouped(text: str, other: str) -> str:
    """Joins groups of digits, as in 4 800 or an account number, where the other text has them grouped otherwise."""
    if not _GROUPS.search(text):
        return text
    as_written = set(_GROUPS.findall(other))
    joined = {re.sub(r"\D", "", run) for run in as_written.union(_INTEGER.findall(other))}

    def join(run: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", run[0])
        return digits if digits in joined and run[0] not in as_written else run[0]

    return _GROUPS.sub(join, text)


def read(text: str, decimal_mark: str, day_first: bool) -> Iterator[Figure]:
    """The last two settle what the writing leaves open: 4.800, and 03/04/2027."""
    at = 0
    # Looking for a digit first is several times quicker than trying the whole pattern everywhere.
    while (digit := _DIGIT.search(text, at)) and (found := _FIGURE.match(text, digit.start())):
        at = found.end()
        before = text[max(0, found.start() - 40) : found.start()]
        words = WORD.findall(before)
        lead = _BEFORE.match(before[::-1])
        assert lead  # The pattern also matches nothing.
        written, unit = found[0], ""
        if found["iso"] or found["date"]:
            year, month, day = _date(written, day_first)
            yield Figure(written, year, "", (), False)
            value = f"{month}/{day}"
        elif found["hour"]:
            hour = int(found["hour"]) % 12 + 12 * (found["half"] == "p") if found["half"] else int(found["hour"])
            value = f"{hour}:{found['minute'] or '00'}"
        elif found["day"]:
            value = f"{MONTHS[found['month']]}/{int(found['day'])}"
        elif words and words[-1] in MONTHS and len(found["number"]) < 3 and before.rstrip(". ").endswith(words[-1]):
            value, written = f"{MONTHS[words[-1]]}/{int(found['number'])}", f"{words.pop()} {found['number']}"
        else:
            value = _number(found["number"], decimal_mark, _SCALES.get(found["scale"], 0))
            symbol, word = (lead[2] or "")[::-1], found["unit"] or ""
            if word not in _MONEY and word not in _SPANS:
                written = text[found.start() : found.end("scale" if found["scale"] else "number")]
            written = symbol + written
            if words and words[-1] in _MONEY and before.rstrip(" $-").endswith(words[-1]) and word not in _MONEY:
                word = words.pop()
                written = f"{word} {written}"
            unit = _MONEY.get(word) or _MONEY.get(symbol) or _SPANS.get(word, "")
            # After a letter or digit, a dash joins a range or the parts of a name.
            if (lead[1] or lead[3]) and not before[: len(before) - lead.end()].replace("-", "a")[-1:].isalnum():
                value, written = f"-{value}", f"-{written}"
        line = before.rpartition("\n")[2]
        yield Figure(written, value, unit, tuple(words[:-3:-1]), not WORD.search(line))


def _date(written: str, day_first: bool) -> tuple[str, int, int]:
    first, second, last = re.split("[-/.]", written)
    if len(first) == 4:
        return first, int(second), int(last)
    month, day = (int(second), int(first)) if day_first else (int(first), int(second))
    return last.rjust(4, "0") if len(last) == 4 else f"20{last}", month, day


def _number(written: str, decimal_mark: str, scale: int) -> str:
    written = written.replace("'", "").replace("\u2019", "")
    found = re.fullmatch(r"(\d+|\d{1,3}(?:([.,])\d{2,3})*?([.,])\d{3})(?:([.,])(\d+))?", written[:40])
    if len(written) > 40 or not found:
        return written
    whole, fraction = found[1], found[5] or ""
    three_digits = not found[3] and len(fraction) == 3 and len(whole) < 4 and whole != "0"
    if (found[4] and found[4] == found[3]) or (three_digits and found[4] != decimal_mark):
        whole, fraction = written, ""
    whole = whole.replace(",", "").replace(".", "")
    if scale:
        return f"{Decimal(f'{whole}.{fraction}0').scaleb(scale).normalize():f}"
    # Zeros at the front of a code or an account number count.
    whole = whole if len(whole) > 2 else str(int(whole))
    return f"{whole}.{fraction}".rstrip("0").rstrip(".")
