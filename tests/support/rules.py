"""The rules alone: `decide` over facts in dicts, with a clock that the test sets.

rules = Rules(Limits(pending=1))
grant = rules.approve(rules.request("Hello"))
rules.advance(15 * 60)
assert rules.denial(grant) == "EXPIRED"
"""

import hashlib
import itertools
from typing import NamedTuple

import pytest

from sendlatch.errors import Denied, SendlatchError
from sendlatch.v1.gate_pb2 import Resolution
from sendlatch.v1.grant_pb2 import Outcome, Summary
from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core import suppression
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.principal import SYSTEM, Principal, Right, Role
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.rules import decide
from sendlatch_sidecar.core.spans import SECOND
from sendlatch_sidecar.core.states import NAMES, claim_number, duplicate_until
from sendlatch_sidecar.core.tally import Tally
from sendlatch_sidecar.core.terms import Limits, Times
from sendlatch_sidecar.core.unit import Clock, plausible

TENANT = "default"
_numbers = itertools.count()


def principal(name, role):
    return Principal(name, (Right(role, (TENANT,), (name,) if role is Role.AGENT else ("*",)),))


AGENT = principal("agent", Role.AGENT)
ADAPTER = principal("adapter", Role.ADAPTER)
REVIEWER = principal("reviewer", Role.REVIEWER)
SECOND_REVIEWER = principal("second", Role.REVIEWER)


def fingerprint(text):
    return hashlib.sha256(text.encode()).hexdigest()


def draft(text=None, *, send=False, send_at=0, to=(), **fields):
    """Of the email that `text` stands for, or else of a new one. `fields` are a Draft's."""
    grant_id = f"g{next(_numbers):045x}"
    text = text or grant_id
    record = Record(id=grant_id, fingerprint=fingerprint(text), tenant=TENANT, actor=AGENT.name, send=send)
    if to:
        record.summary.MergeFrom(Summary(recipients=to[:3], recipient_count=len(to)))
        record.people.extend(people_of(to))
        fields["recipients"] = suppression.names_for(to)
    record.send_at = send_at
    usual = {"verdict": c.Verdict(), "content": text.encode(), "search": text, "new_bytes": 2048}
    usual |= {"digest_as_seen": record.fingerprint, "as_copy": ([], (usual | fields)["verdict"])}
    return c.Draft(record=record, **usual | fields)


class Grant:
    """A record as a command left it, with its state as a name."""

    def __init__(self, record, duplicate=False):
        self.record, self.duplicate = record, duplicate
        self.state, self.claim = NAMES[record.state], claim_number(record)

    def __getattr__(self, name):
        return getattr(self.record, name)


class Claim(NamedTuple):
    grant_id: str
    token_hash: bytes


class Rules:
    """One tenant. The methods named for commands give the answer, or raise the refusal."""

    def __init__(self, limits=None, times=None):
        self.limits, self.times = limits or Limits(), times or Times()
        self.grants, self.entries, self.events = {}, {}, []
        self.time = 1_800_000_000 * SECOND
        #: Microseconds by which the clock is wrong.
        self.skew = 0
        #: What the sidecar makes of the clock.
        self.clock = Clock(suspect=True)
        self.uncompared = False
        self._tally = Tally(self.entries_among, lambda _: ())

    @property
    def now(self):
        return self.time + self.skew

    def advance(self, seconds):
        self.time += round(seconds * SECOND)

    # The facts that `decide` reads

    def grant(self, grant_id):
        return self.grants.get(grant_id)

    def entry(self, name):
        return self.entries.get(name)

    def entries_among(self, names):
        return {name: self.entries[name] for name in names if name in self.entries}

    def tally(self):
        return self._tally

    def duplicates(self, wanted):
        records = map(Record.FromString, self.grants.values())
        same = sorted(((duplicate_until(r), r.id) for r in records if r.fingerprint == wanted), reverse=True)
        return [grant_id for until, grant_id in same if until > plausible(self.now)]

    # Any command

    def decide(self, command):
        """Saves the changes, and gives them with the answer or refusal."""
        changes, answer = decide(self, command, self.now)
        self.grants |= {grant_id: record.SerializeToString() for grant_id, record in changes.grants.items()}
        self.entries |= changes.entries
        self._tally.note(changes.grants.values())
        self.events += changes.events
        return changes, answer

    def run(self, command):
        _, answer = self.decide(command)
        if isinstance(answer, SendlatchError):
            raise answer
        return Grant(answer.record, answer.duplicate) if isinstance(answer, c.Settled) else answer

    # Each command

    def request(self, text=None, **fields):
        return self.run(c.Request(AGENT, TENANT, "", draft(text, **fields)))

    def approve(self, grant, ttl=0, by=REVIEWER):
        return self.run(c.Approve(by, TENANT, grant.id, grant.fingerprint, ttl * SECOND))

    def approve_edit(self, grant, text=None, ttl=0, by=REVIEWER, **fields):
        return self.run(c.ApproveEdit(by, TENANT, grant.id, draft(text, **fields), grant.fingerprint, ttl * SECOND))

    def approve_whole(self, text=None, ttl=0, by=REVIEWER, **fields):
        return self.run(c.ApproveWhole(by, TENANT, "", draft(text, **fields), ttl * SECOND))

    def reject(self, grant, reason=""):
        return self.run(c.Reject(REVIEWER, TENANT, grant.id, reason))

    def revoke(self, grant, reason=""):
        return self.run(c.Revoke(AGENT, TENANT, grant.id, reason))

    def resolve(self, grant, finding, claim, by=REVIEWER):
        return self.run(c.Resolve(by, TENANT, grant.id, claim, Resolution.Value(f"RESOLUTION_{finding.upper()}")))

    def retry(self, grant, claim=1, verdict=None, by=REVIEWER, mailed_since=False, route=None):
        """`verdict` is that of a policy that has come into force since the request."""
        now = {
            "in_force": c.InForce("newer", route=route),
            "verdict": (verdict or c.Verdict())._replace(judged_by="newer"),
        }
        return self.run(c.Retry(by, TENANT, grant.id, claim, grant.fingerprint, mailed_since, **now))

    def consume(self, grant, text=None, **fields):
        """With `text`, the adapter means to send that email. `fields` are a Consume's."""
        usual = {
            "fingerprint": fingerprint(text) if text else grant.fingerprint,
            "token_hash": b"%d" % next(_numbers),
            "examination": c.Examination(),
        }
        command = c.Consume(ADAPTER, TENANT, grant.id, **usual | fields)
        assert isinstance(self.run(command), c.Claimed)
        return Claim(grant.id, command.token_hash)

    def report(self, claim, outcome, detail="", **fields):
        said = Outcome.Value(f"OUTCOME_{outcome.upper()}"), detail
        return self.run(c.Report(ADAPTER, TENANT, *claim, *said, **fields))

    def suppress(self, *listed, by=REVIEWER, note=""):
        return self.run(c.Suppress(by, TENANT, "", {suppression.entry_name(one): one for one in listed}, note))

    def unsuppress(self, *listed, by=REVIEWER):
        return self.run(c.Unsuppress(by, TENANT, "", list(map(suppression.entry_name, listed))))

    # What became of it

    def get(self, grant_id):
        """As a read through the gate does, this stores what time has done."""
        return self.run(c.Tick(SYSTEM, TENANT, grant_id))

    def state(self, grant):
        return self.get(grant.id).state

    def states(self):
        """Each grant's state and claim number, by id."""
        return {grant.id: (grant.state, grant.claim) for grant in map(self.get, list(self.grants))}

    def denial(self, grant, text=None, **fields):
        with pytest.raises(Denied) as caught:
            self.consume(grant, text, **fields)
        return caught.value.reason.name

    def history(self, grant):
        return [event["kind"] for event in self.events if event.get("grant") == grant.id]
