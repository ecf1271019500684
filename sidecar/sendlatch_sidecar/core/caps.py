"""Holds a verdict to the counts that stand under the lock, whenever a grant is made or approved.

An approval reserves its place: it counts from then on, so a claim need not count again. It keeps that place
through a change of policy, unless the change is to a rule that counts, or puts the email off.

A cap that asks for review puts a notice in the grant's reason, and no vote is taken before it is there.
"""

import re

from sendlatch.errors import Stale
from sendlatch.v1.grant_pb2 import LEVEL_CHECK, Flag, Grant
from sendlatch_sidecar.core.commands import UNSETTLED, Counting, Verdict
from sendlatch_sidecar.core.frequency import Counts
from sendlatch_sidecar.core.plurals import plural
from sendlatch_sidecar.core.record_pb2 import Place, Record
from sendlatch_sidecar.core.spans import WEEK
from sendlatch_sidecar.core.states import APPROVED, PENDING
from sendlatch_sidecar.core.unit import Unit

_LEFT_TO_REVIEW = "Policy leaves that to review: once approved, it goes all the same, unless a rule denies it by then."
_NOTICE = re.compile(rf"A recipient has [^.]*\. {re.escape(_LEFT_TO_REVIEW)}")


def counted(unit: Unit, record: Record, verdict: Verdict) -> Verdict:
    """`verdict` is what policy says if nobody has been mailed. Where the counts change that, the reason says so."""
    if not verdict.counting:
        record.ClearField("place")  # Other emails may now take it.
        return verdict
    found, counts = _judged(unit, record, verdict, verdict.counting)
    if not counts:
        return verdict
    day, week = map(max, zip(*counts.values(), strict=True))
    told = f"A recipient has {plural(week, 'other email')} in the same week, and {day:,} in the same 24 hours."
    if found.denied_by:
        return found if found.denied_by == verdict.denied_by else found._replace(reason=f"{found.reason} {told}")
    same_review = found.reviews <= verdict.reviews and found.quorum <= verdict.quorum and not verdict.allowed_by
    if found.allowed_by or same_review:
        return found
    return found._replace(reason=f"{told} {_LEFT_TO_REVIEW}")


def notice(record: Record | Grant | None) -> str:
    """What a waiting draft tells its reviewer of a cap, if anything."""
    found = _NOTICE.search(record.reason) if record and record.state == PENDING else None
    return found[0] if found else ""


def as_flags(words: str) -> list[Flag]:
    """A notice, or none, for where it is shown among the flags. Policy never sees it."""
    return [Flag(kind="cap", level=LEVEL_CHECK, detail=words)] if words else []


def give_notice(record: Record, verdict: Verdict) -> None:
    """`verdict` is from `counted`, and does not deny."""
    if record.state == PENDING and not notice(record):
        record.reason = f"{record.reason} {verdict.reason}".strip()


def notice_for_edit(original: Record, edit: Record) -> str:
    """The edit's notice, unless its writer has had one for the same people."""
    return "" if notice(original) and set(edit.people) <= set(original.people) else notice(edit)


def _judged(unit: Unit, record: Record, verdict: Verdict, counting: Counting) -> tuple[Verdict, dict[int, Counts]]:
    """Counts for the time at which the email may go, and again whenever the verdict's undo window puts that off."""
    people, place, approved = counting.people, record.place, record.state == APPROVED
    # Unless this command goes on to approve it, no approval will have this time.
    approved_at = record.approved_at if approved else unit.now

    def starts(undo: int) -> int:
        return max(record.send_at, approved_at + max(record.undo, undo))

    counts, counted_for = dict[int, Counts](), -1
    if approved and place.approved_at and (place.approved_at, place.rules) == (approved_at, counting.rules):
        kept = zip(people, place.days, place.weeks, strict=False)
        counts, counted_for = {one: Counts(day, week) for one, day, week in kept if week}, starts(0)
    found = counting.judge(counts) if counts else verdict
    while starts(found.undo) > counted_for:
        counted_for = starts(found.undo)
        time = max(unit.now, counted_for, record.not_before if approved else 0)
        for one, then in unit.facts.tally().counts(record.id, people, time, unit.now).items():
            counts[one] = Counts(*map(max, then, counts.get(one, then)))
        found = counting.judge(counts) if counts else verdict
    place.CopyFrom(Place(approved_at=approved_at, rules=counting.rules))
    for day, week in (counts.get(one, Counts()) for one in people) if counts else ():
        place.days.append(day)
        place.weeks.append(week)
    return found, counts


def need_room(unit: Unit, record: Record) -> None:
    """For a reviewer's "send again". Whatever else the counts ask for, `reassess` then holds the grant to."""
    if (verdict := unit.command.verdict) and verdict.counting:
        if (found := counted(unit, record, verdict)).denied_by:
            raise Stale(f"Grant {record.id} cannot be sent again. {found.reason}", record.id)
        if found.reason and not found.unsure:
            del record.votes[:]  # It goes back to review with the notice, which no voter has had for this copy.
        record.judged_by = UNSETTLED


def forget_people(unit: Unit, record: Record) -> None:
    """Their digests outlast a removed email only if it still counts, for a cap that may yet be added."""
    if record.changed_at <= unit.now - WEEK:
        del record.people[:]
