"""Flags on the words themselves."""

import re
from collections.abc import Iterator

from sendlatch.v1.action_pb2 import EmailAction
from sendlatch.v1.grant_pb2 import Flag
from sendlatch_sidecar.screening.characters import DECEPTIVE, INVISIBLE, ORDINARY, code_point, has_invisible
from sendlatch_sidecar.screening.flags.making import CHECK, DANGER, flag
from sendlatch_sidecar.screening.reading import Reading
from sendlatch_sidecar.screening.urls import URL

_TEMPLATE = re.compile(
    r"\{\{[^{}\n]{0,60}\}\}|\{%[^%\n]{0,60}%\}|\$?\{[a-z_][a-z_.]{2,40}\}|%\(\w{1,40}\)s|\*\|\w{1,40}\|\*|\\n"
    r"|\[(?i:your|insert|recipient|first|last|company|customer|client|name|date)\b[\w ']{0,40}\](?!\()"
)


def flags(action: EmailAction, reading: Reading) -> Iterator[Flag]:
    yield from _characters(action, reading)
    yield from _bodies_differ(reading)
    yield from flag(
        "template", CHECK, "Looks unfinished", _template_marks(action.subject, reading.text, reading.page.shown)
    )


def _characters(action: EmailAction, reading: Reading) -> Iterator[Flag]:
    text, page = reading.text, reading.page
    places = {
        "subject": action.subject,
        "names": " ".join(box.name for box in (action.sender, *action.to, *action.cc, *action.bcc, *action.reply_to)),
        "text": text,
        "HTML": page.shown + page.hidden,
        "filenames": " ".join(file.filename for file in action.attachments),
    }
    found = {
        f"{code_point(character)} in the {place}": bool(DECEPTIVE.match(character))
        for place, content in places.items()
        if has_invisible(content)
        for character in dict.fromkeys(INVISIBLE.findall(ORDINARY.sub("", content)))
    }
    level = DANGER if any(found.values()) else CHECK
    yield from flag("invisible_characters", level, "Invisible", sorted(found, key=lambda item: not found[item]))


def _bodies_differ(reading: Reading) -> Iterator[Flag]:
    text, page = reading.text, reading.page
    if text.strip() and page.shown:
        plain, shown = _words(text), _words(page.shown)
        odd = sorted(plain ^ shown, key=lambda word: (not word.isdigit(), word))
        # A figure that differs matters however alike the rest is. A list's own numbering does not.
        figures = [{word for word in words if word.isdigit() and len(word) > 2} for words in (plain, shown)]
        if len(odd) > 0.3 * len(plain | shown) or figures[0] != figures[1]:
            yield from flag("bodies_differ", CHECK, "Only one of the text and the HTML has", odd)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", URL.sub("", text).casefold()))


def _template_marks(*texts: str) -> Iterator[str]:
    for text in texts:
        if "{" in text or "[" in text or "\\" in text or "%(" in text or "*|" in text:
            yield from _TEMPLATE.findall(text)
