"""A page of a list that is narrowed by what only a grant's record tells: when things happened, and who approved."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from sendlatch.errors import Invalid
from sendlatch.grant import name_shown
from sendlatch.v1.gate_pb2 import ListRequest
from sendlatch_sidecar.core.record_pb2 import Record, Vote
from sendlatch_sidecar.core.states import CERTAINLY_UNSENT
from sendlatch_sidecar.gate.walking import Period, Walk
from sendlatch_sidecar.runtime.plans import Plan, work
from sendlatch_sidecar.runtime.records import record_in
from sendlatch_sidecar.screening import validation
from sendlatch_sidecar.store.interface import GrantRow, Query, Store

_STEP = 1000
#: After this many steps a call answers with what it has, and a token to go on from.
MAX_STEPS = 25


def sift(store: Store, queries: Sequence[Query], message: ListRequest, size: int) -> Plan[tuple[list[GrantRow], str]]:
    """Up to `size` grants, and the next page's token."""
    validation.one_line("approved_by", message.approved_by, 512)
    period, name = Period.of(message.period), _folded(message.approved_by)
    if message.approved_by and not name:
        raise Invalid("approved_by: give a name.")
    walk = Walk(store, queries, period, message.page_token, message.search)

    def is_wanted(record: Record) -> bool:
        if name and not any(name in map(_folded, _names(vote)) for vote in _approvals(record)):
            return False
        return any(map(period.holds, _moments(record)))

    rows: list[GrantRow] = []
    for step in range(MAX_STEPS):
        if walk.ended or len(rows) > size:
            break
        rows += yield from work(_step, walk, _STEP if step else size + 1, is_wanted)
    if len(rows) > size:
        return rows[:size], rows[size - 1].id
    return rows, "" if walk.ended else walk.before


def _step(walk: Walk, size: int, is_wanted: Callable[[Record], bool]) -> list[GrantRow]:
    return [row for row in walk.step(size) if (record := record_in(row)) and is_wanted(record)]


def _approvals(record: Record) -> list[Vote]:
    return [*record.votes, record.resent_by] if record.HasField("resent_by") else record.votes[:]


def _names(vote: Vote) -> list[str]:
    return [vote.reviewer, vote.display_name, name_shown(vote.reviewer, vote.display_name), *vote.aliases]


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _moments(record: Record) -> list[int]:
    """When it was requested, approved and sent."""
    sent = (attempt.at for attempt in record.attempts if attempt.outcome not in CERTAINLY_UNSENT)
    return [record.created_at, *(vote.at for vote in _approvals(record)), *sent]
