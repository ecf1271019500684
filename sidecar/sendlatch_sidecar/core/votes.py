"""Whose votes count: those of today's reviewers, and one for each person, by token, Slack or single sign-on.

A person has several names: their entry's in the configuration, their Slack user's and their sign-on's. Votes that share
a name, then or now, are one person's. That is not enough, since nothing may have tied one person's names together.
Two people are known to be two only if one register lists both: the configuration, or one client of one provider.
So a grant only ever holds votes that one register tells apart.
"""

from collections.abc import Iterable, Mapping, Sequence

from sendlatch.errors import Forbidden
from sendlatch.grant import name_shown
from sendlatch_sidecar.core.commands import InForce
from sendlatch_sidecar.core.principal import is_access
from sendlatch_sidecar.core.record_pb2 import Record, Vote
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.unit import Unit

#: See `InForce.ties`.
Ties = Mapping[str, frozenset[str]]

_CONFIGURATION = ""
# A reviewer whom another sidecar has added may take this long to be known here.
_JUST_ADDED = 5 * SECOND


def sign_on_alias(name: str, register: str) -> str:
    return f"{name}@{register}"


def vote_of(unit: Unit, record: Record, ttl: int = 0) -> Vote:
    """The caller's, as of now."""
    by, person = unit.by, unit.by.person
    vote = Vote(reviewer=by.name, at=unit.now, ttl=ttl)
    if person:
        vote.display_name = person.display_name
        vote.aliases.append(person.alias)
        vote.access.extend(person.access_to(record))
    _keep_names(vote, _ties(unit))
    return vote


def has_voted(unit: Unit, record: Record) -> bool:
    if not record.votes:
        return False
    own = _names(vote_of(unit, record), _ties(unit))
    return any(not own.isdisjoint(_names(vote, _ties(unit))) for vote in record.votes)


def add_vote(unit: Unit, record: Record, ttl: int) -> bool:
    """False if the caller has voted already. It raises if they may have."""
    if has_voted(unit, record):
        return False
    vote = vote_of(unit, record, ttl)
    if not _is_another(vote, record.votes, _ties(unit)):
        raise Forbidden(
            f"This approval would not count. {', '.join(map(voter, record.votes))} approved by another way of signing "
            "in, and nothing shows that you are someone else. Whoever runs sendlatch can put each reviewer's sign-on "
            "subject on their entry in [[principals]]. It counts once that reviewer has signed on.",
            record.id,
        )
    for earlier in record.votes:  # What told them apart must outlast a file that is half saved, or a stopped sidecar.
        _keep_names(earlier, _ties(unit))
    record.votes.append(vote)
    return True


def stands(in_force: InForce, vote: Vote, actor: str) -> bool:
    """Whether the vote, on a grant of this actor, may be relied on now.

    One by single sign-on stands with any of the access that gave it, each of which is here as a reviewer is.
    """
    if vote.access:
        return any(_stands(in_force, access, vote.at, actor) for access in vote.access)
    return _stands(in_force, vote.reviewer, vote.at, actor)


def is_void(in_force: InForce, vote: Vote, actor: str) -> bool:
    """Whether it never will be. Between the two, a vote is kept and a claim must wait."""
    if vote.access:
        return all(_is_void(in_force, access, vote.at, actor) for access in vote.access)
    return _is_void(in_force, vote.reviewer, vote.at, actor)


def _stands(in_force: InForce, reviewer: str, at: int, actor: str) -> bool:
    if _was_taken_away(in_force, reviewer, at, actor) or reviewer in in_force.in_doubt:
        return False
    if in_force.reviewers is None:
        reviews = not (in_force.has_sign_on and is_access(reviewer))
    else:
        reviews = reviewer in in_force.reviewers
    return (reviews and in_force.scopes.has(reviewer, actor)) or 0 <= at - in_force.complete_at <= _JUST_ADDED


def _is_void(in_force: InForce, reviewer: str, at: int, actor: str) -> bool:
    if _stands(in_force, reviewer, at, actor):
        return False
    if _was_taken_away(in_force, reviewer, at, actor):
        return True
    may_come_back = not in_force.scopes.has(reviewer, actor) and in_force.scopes.may_have(reviewer, actor)
    return at < in_force.complete_at and reviewer not in in_force.in_doubt and not may_come_back


def _was_taken_away(in_force: InForce, reviewer: str, at: int, actor: str) -> bool:
    return at <= in_force.removed_at.get(reviewer, 0) or in_force.scopes.lost_since(reviewer, at, actor)


def fallen(record: Record, in_force: InForce) -> list[Vote]:
    """The votes that will never count again: a former reviewer's, and any that may now be someone's second."""
    void: list[Vote] = []
    standing: list[Vote] = []
    for vote in record.votes[:]:
        kept = not is_void(in_force, vote, record.actor) and _is_another(vote, standing, in_force.ties)
        (standing if kept else void).append(vote)
    return void


def counted_votes(record: Record, in_force: InForce | None) -> int:
    if in_force is None:
        return len(record.votes)
    counted: list[Vote] = []
    for vote in record.votes[:]:
        if stands(in_force, vote, record.actor) and _is_another(vote, counted, in_force.ties):
            counted.append(vote)
    return len(counted)


def all_votes(record: Record) -> list[Vote]:
    votes = record.votes[:]  # Twice as fast as iterating over the field.
    return [*votes, record.resent_by] if record.HasField("resent_by") else votes


def voter(vote: Vote) -> str:
    return name_shown(vote.reviewer, vote.display_name)


def _is_another(vote: Vote, earlier: Sequence[Vote], ties: Ties) -> bool:
    """Whether its voter is surely none of the earlier ones."""
    if not earlier:
        return True
    people = [_names(one, ties) for one in (*earlier, vote)]
    if sum(map(len, people)) > len(set[str]().union(*people)):
        return False
    return bool(set.intersection(*map(_registers, people)))


def _names(vote: Vote, ties: Ties) -> set[str]:
    then = {vote.reviewer, *vote.aliases}
    return then.union(*(ties[name] for name in then if name in ties))


def _keep_names(vote: Vote, ties: Ties) -> None:
    if tied := ties.get(vote.reviewer):
        vote.aliases.extend(sorted(tied - {vote.reviewer, *vote.aliases}))


def _registers(names: Iterable[str]) -> set[str]:
    # A colon cannot occur in a configured name.
    listed = (name for name in names if ":" not in name or "@" in name)
    return {name.rpartition("@")[2] if ":" in name else _CONFIGURATION for name in listed}


def _ties(unit: Unit) -> Ties:
    return unit.command.in_force.ties if unit.command.in_force else {}
