"""Volume, time to review and rates, as `sendlatch stats` and its page both show them."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

from sendlatch.v1 import history_pb2 as pb
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, SECOND
from sendlatch_sidecar.review.outcomes import NAMES, REVIEWED

Key = TypeVar("Key", bound=Hashable)

COLUMNS = ("Requested", "Allowed", "Denied", "Reviewed", "Approved", "Edited", "Rejected", "Median time")
#: Where each band of review times ends, and its name.
BANDS = {
    MINUTE: "Under 1 min",
    10 * MINUTE: "1 to 10 min",
    HOUR: "10 to 60 min",
    4 * HOUR: "1 to 4 h",
    DAY: "4 to 24 h",
    math.inf: "Over 24 h",
}
# Every zone's days start on a quarter of an hour.
_QUARTER = 15 * MINUTE
_REJECTIONS = (pb.DECISION_REJECTED, pb.DECISION_CHANGES_REQUESTED)


class Series(NamedTuple):
    name: str
    label: str
    size: int
    start: int


@dataclass(slots=True)
class Figures:
    """Of some requests. A reviewer's edit is not one, but counts in `sent` and `stopped`."""

    decisions: Counter[int] = field(default_factory=Counter)
    sent: int = 0
    stopped: int = 0
    #: From each request to a person's answer. Sorted, once in a `Report`.
    review_times: list[int] = field(default_factory=list)

    def count(self, *decisions: int) -> int:
        return sum(self.decisions[decision] for decision in decisions)

    @property
    def requested(self) -> int:
        return self.decisions.total()

    @property
    def reviewed(self) -> int:
        return self.count(*REVIEWED)

    @property
    def rates(self) -> dict[str, float | None]:
        """Shares of what was reviewed, if anything was. To ask for changes is to reject."""
        counts = {
            "approval_rate": self.count(pb.DECISION_APPROVED),
            "edit_rate": self.count(pb.DECISION_EDITED),
            "rejection_rate": self.count(*_REJECTIONS),
        }
        return {name: count / self.reviewed if self.reviewed else None for name, count in counts.items()}

    def review_seconds(self, share: float) -> float | None:
        """The time within which this share of the reviews was done."""
        if not self.review_times:
            return None
        place = (len(self.review_times) - 1) * share
        below, above = self.review_times[math.floor(place)], self.review_times[math.ceil(place)]
        return round((below + (above - below) * (place % 1)) / SECOND, 3)

    @property
    def bands(self) -> dict[str, int]:
        ends = [0, *(bisect_left(self.review_times, end) for end in BANDS)]
        return {name: end - start for name, (start, end) in zip(BANDS.values(), pairwise(ends), strict=True)}

    @property
    def series(self) -> list[Series]:
        """The requests as the parts of one bar."""
        parts = [
            ("approved", "Approved", self.count(pb.DECISION_APPROVED)),
            ("edited", "Edited", self.count(pb.DECISION_EDITED)),
            ("rejected", "Rejected", self.count(*_REJECTIONS)),
            ("allowed", "Allowed by a rule", self.count(pb.DECISION_ALLOWED)),
        ]
        starts = list(accumulate((count for *_, count in parts), initial=0))
        parts.append(("other", "Denied or undecided", self.requested - starts[-1]))
        return [Series(*part, start) for part, start in zip(parts, starts, strict=True)]

    def in_words(self) -> list[str]:
        """A cell for each of `COLUMNS`."""
        counts = (self.requested, self.count(pb.DECISION_ALLOWED), self.count(pb.DECISION_DENIED), self.reviewed)
        rates = map(rate_in_words, self.rates.values())
        return [*(f"{count:,}" for count in counts), *rates, seconds_in_words(self.review_seconds(0.5))]

    def as_json(self) -> dict[str, Any]:
        return {
            "requested": self.requested,
            **{name: self.decisions[decision] for decision, name in NAMES.items() if decision},
            "reviewed": self.reviewed,
            "stopped": self.stopped,
            "sent": self.sent,
            **{name: rate and round(rate, 4) for name, rate in self.rates.items()},
            "median_review_seconds": self.review_seconds(0.5),
            "p90_review_seconds": self.review_seconds(0.9),
        }


class Named(NamedTuple):
    tenant: str
    name: str


class Report(NamedTuple):
    total: Figures
    #: Busiest first.
    agents: dict[Named, Figures]
    rules: dict[Named, Figures]
    #: By ISO date, oldest first. A day without requests is left out.
    days: dict[str, Figures]
    several_tenants: bool

    def label(self, key: Named) -> str:
        name = key.name or "(no rule)"  # Every agent has a name.
        return f"{key.tenant} / {name}" if self.several_tenants else name

    def as_json(self) -> dict[str, Any]:
        return {
            "total": self.total.as_json(),
            "agents": [{"tenant": key.tenant, "agent": key.name, **one.as_json()} for key, one in self.agents.items()],
            "rules": [{"tenant": key.tenant, "rule": key.name, **one.as_json()} for key, one in self.rules.items()],
            "days": [{"day": day, **one.as_json()} for day, one in self.days.items()],
        }

    def rows(self) -> Iterator[list[Any]]:
        """As one table, with its header."""
        yield ["group", "tenant", "name", *self.total.as_json()]
        yield ["total", "", "", *self.total.as_json().values()]
        for group, named in (("agent", self.agents), ("rule", self.rules)):
            yield from ([group, *key, *one.as_json().values()] for key, one in named.items())
        yield from (["day", "", day, *one.as_json().values()] for day, one in self.days.items())


class _Cell(NamedTuple):
    tenant: str
    actor: str
    rule: str
    day: str


class ReportBuilder:
    def __init__(self, day_of: Callable[[int], str]) -> None:
        """`day_of` gives the reader's date at a time."""
        self._day_of = day_of
        self._days: dict[int, str] = {}
        self._cells: defaultdict[tuple[str, str, str, str], Figures] = defaultdict(Figures)

    def add(self, grants: Iterable[pb.PastGrant]) -> None:
        for past in grants:
            requested, decision = past.requested_at, past.decision
            quarter = requested // _QUARTER
            day = self._days.get(quarter) or self._days.setdefault(quarter, self._day_of(requested))
            figures = self._cells[past.tenant, past.actor, past.rule, day]
            figures.sent += past.sent
            figures.stopped += past.stopped
            if past.supersedes:
                continue
            figures.decisions[decision] += 1
            # An email that came with its approval has waited for nobody.
            if decision in REVIEWED and past.decided_at > requested:
                figures.review_times.append(past.decided_at - requested)

    def report(self) -> Report:
        return Report(
            self._by(lambda _: None).get(None, Figures()),
            _busiest_first(self._by(lambda cell: Named(cell.tenant, cell.actor))),
            _busiest_first(self._by(lambda cell: Named(cell.tenant, cell.rule))),
            dict(sorted(self._by(lambda cell: cell.day).items())),
            len({tenant for tenant, *_ in self._cells}) > 1,
        )

    def _by(self, key: Callable[[_Cell], Key]) -> dict[Key, Figures]:
        groups: defaultdict[Key, list[Figures]] = defaultdict(list)
        for cell, figures in self._cells.items():
            groups[key(_Cell._make(cell))].append(figures)
        return {name: total for name, some in groups.items() if (total := merged(some)) != Figures()}


def merged(several: Iterable[Figures]) -> Figures:
    total = Figures()
    for figures in several:
        total.decisions.update(figures.decisions)
        total.sent += figures.sent
        total.stopped += figures.stopped
        total.review_times += figures.review_times
    total.review_times.sort()
    return total


def _busiest_first(groups: dict[Named, Figures]) -> dict[Named, Figures]:
    return dict(sorted(groups.items(), key=lambda item: (-item[1].requested, item[0])))


def summary(figures: Figures) -> dict[str, str]:
    """By label."""
    counts = {
        "Requested": figures.requested,
        "Allowed by a rule": figures.count(pb.DECISION_ALLOWED),
        "Denied at once": figures.count(pb.DECISION_DENIED),
        "Decided by a person": figures.reviewed,
        "Waiting": figures.count(pb.DECISION_WAITING),
        "Ended undecided": figures.count(pb.DECISION_UNANSWERED),
        "Stopped by a reviewer": figures.stopped,
        "Sent": figures.sent,
    }
    if damaged := figures.count(pb.DECISION_DAMAGED):
        counts["Damaged in the store"] = damaged
    return {label: f"{count:,}" for label, count in counts.items()} | {
        "Median time to review": seconds_in_words(figures.review_seconds(0.5)),
        "90% reviewed within": seconds_in_words(figures.review_seconds(0.9)),
    }


def rate_in_words(rate: float | None) -> str:
    """Only none is 0% and only all is 100%, since people stop reviewing on the strength of those."""
    if rate is None:
        return "-"
    return "<1%" if 0 < rate < 0.01 else ">99%" if 0.99 < rate < 1 else f"{rate:.0%}"


def seconds_in_words(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    units = ((DAY, "days"), (HOUR, "h"), (MINUTE, "min"))
    unit, name = next((one for one in units if seconds * SECOND >= 2 * one[0]), (SECOND, "s"))
    count = seconds * SECOND / unit
    return f"{round(count, 1 if count < 10 else None):g} {name}"
