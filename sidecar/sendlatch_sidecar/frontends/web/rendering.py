"""Templates. Every string is escaped and has its invisible characters written out, unless it is marked otherwise."""

import re
import time
from datetime import UTC, datetime
from typing import Any

import jinja2
from google.protobuf.timestamp_pb2 import Timestamp
from markupsafe import Markup, escape

from sendlatch_sidecar.core import states
from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.frontends.web.shown import quote_shown
from sendlatch_sidecar.review import presentation, schedule
from sendlatch_sidecar.review.danger import dangers, is_suppressed
from sendlatch_sidecar.review.delivery import certainly_failed, held_back, in_undo_window, retried_singly
from sendlatch_sidecar.review.rights import limits_in_words, reach_in_words
from sendlatch_sidecar.review.sections import HTML_SOURCE, HTML_WORDS, TEXT, sections
from sendlatch_sidecar.screening.characters import visible

#: How much of a body is put in a page. The rest is a download.
MAX_SHOWN = 200_000


def _finalize(value: Any) -> Any:
    return visible(value) if type(value) is str else value


def _time(moment: datetime, words: str, attribute: str = "") -> Markup:
    """live.js puts it in the reader's zone."""
    return Markup(f'<time datetime="{moment:%Y-%m-%dT%H:%M:%SZ}"{attribute}>{words}</time>')


def _marked(text: str) -> Markup:
    """A body, with what was invisible highlighted."""
    if isinstance(text, schedule.Moment):
        return _time(text.stamp.ToDatetime(), text, " data-exact")
    if text.isascii() and text.isprintable() and "[" not in text:
        return escape(text)
    return Markup(re.sub(r"\[U\+[0-9A-F]{4,5}\]", r"<mark>\g<0></mark>", str(escape(visible(text)))))


def _commands(text: str) -> Markup:
    """Advice names commands in backticks."""
    return Markup(re.sub(r"`(sendlatch [a-z -]+)`", r"<code>\1</code>", str(escape(visible(text)))))


def _when(stamp: Timestamp | str) -> Markup:
    moment = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp.ToDatetime(UTC)
    return _time(moment, f"{moment:%d %b %Y, %H:%M} UTC")


def _deadline(stamp: Timestamp) -> Markup:
    moment = stamp.ToDatetime(UTC)
    return _time(moment, f"{moment:%d %b %Y, %H:%M:%S} UTC", " data-deadline")


def _now() -> int:
    return time.time_ns() // 1000


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "marked": _marked,
    "breakable": lambda address: escape(visible(address)).replace("@", Markup("<wbr>@")),
    "commands": _commands,
    "when": _when,
    "deadline": _deadline,
    "send_at": lambda grant: _marked(schedule.moment_of(grant)),
    "timing": lambda grant: schedule.timing(grant, _now()),
    "timing_notices": lambda grants: schedule.notices(list(grants), _now()),
    "emails": lambda count: plural(count, "email"),
    "drafts": lambda count: plural(count, "draft"),
    "shown": quote_shown,
    "state": lambda grant: states.NAMES[grant.state].lower(),
    "level": lambda flag: presentation.level_in_words(flag).lower(),
    "size": presentation.size_in_words,
    "exact": escape,  # For a form's value, which must come back unchanged.
}
_environment.tests |= {
    "decidable_by": lambda grant, who: who.may_decide(grant.tenant, grant.actor),
    "certainly_failed": certainly_failed,
    "retried_singly": retried_singly,
    "stoppable": lambda grant: grant.state in (states.PENDING, states.APPROVED, states.CONSUMED) and not grant.revoked,
    "held_back": lambda grant: held_back(grant, _now()),
    "in_undo_window": lambda grant: in_undo_window(grant, _now()),
    "ahead": lambda grant: schedule.is_ahead(grant, _now()),
    "scheduled": lambda grant: schedule.scheduled(grant, _now()),
    "dangerous": lambda grant: bool(dangers(grant)),
    "suppressed": is_suppressed,
}
_environment.globals |= {
    "words": presentation,
    "dangers": dangers,
    "now": lambda: _now() // 1000,  # In milliseconds, as the page's scripts count.
    "limits_in_words": limits_in_words,
    "reach_in_words": reach_in_words,
    "sections": sections,
    "MAX_SHOWN": MAX_SHOWN,
    "TEXT": TEXT,
    "HTML_WORDS": HTML_WORDS,
    "HTML_SOURCE": HTML_SOURCE,
}


def render(template: str, values: dict[str, Any]) -> str:
    return _environment.get_template(template).render(values)
