"""The place that an approval reserves under a cap, with no store."""

from sendlatch_sidecar.core import commands as c
from sendlatch_sidecar.core.frequency import people_of
from sendlatch_sidecar.core.principal import SYSTEM
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import DAY
from sendlatch_sidecar.core.states import APPROVED, REVOKED
from sendlatch_sidecar.core.tally import Tally
from tests.support.rules import Rules

ZOE = people_of(["zoe@client.example"])


def test_a_booking_ends_with_its_grant_though_the_email_was_removed_before_the_counts_caught_up():
    rules, entries = Rules(), {}
    later = rules.now + 60 * DAY
    grant = rules.approve(rules.request(to=["zoe@client.example"], send_at=later))

    def catch_up():
        tally = Tally(lambda names: entries, lambda _: ())
        tally.note([record := Record.FromString(rules.grant(grant.id))])
        entries.update(tally.entries(rules.now))
        return record.state, tally.counts("another", ZOE, later, rules.now)

    assert catch_up() == (APPROVED, {ZOE[0]: (1, 1)})
    rules.revoke(grant)
    rules.advance(31 * 86_400)
    rules.run(c.Purge(SYSTEM, grant.tenant, grant.id, 30 * DAY, {}))
    assert catch_up() == (REVOKED, {})
