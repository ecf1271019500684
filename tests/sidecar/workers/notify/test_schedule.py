"""When reminders fall, and what an endpoint's configuration means."""

import random
from itertools import pairwise

import pytest
from pydantic import ValidationError

from sendlatch.errors import SendlatchError
from sendlatch_sidecar.config.notify import OUTCOMES, Endpoint
from sendlatch_sidecar.core.record_pb2 import Record
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE
from sendlatch_sidecar.core.states import PENDING
from sendlatch_sidecar.gate.news.reminders import Schedule, Wait, wait_of
from sendlatch_sidecar.store.interface import GrantRow
from sendlatch_sidecar.workers.notify.posting import Poster
from tests.support.webhooks import SECRET

START = 20_000 * DAY


def reminders(every, waits, until):
    """Each time, with the waits that are named then and whether each is about to expire."""
    schedule, now, found = Schedule(every, 0, 0), START, []
    while left := [wait for wait in waits if not 0 < wait.expires_at <= now]:
        due = min(schedule.due(wait, max(now, wait.since)) for wait in left)
        assert due > now
        if (now := due) > until:
            break
        live = [wait for wait in left if wait.since <= now and not 0 < wait.expires_at <= now]
        if any(schedule.due(wait, now) <= now for wait in live):
            found.append((now, {one: schedule.is_expiring(one, now) for one in live if schedule.covers(one, now, now)}))
            schedule = Schedule(every, now, now)
    return found


def test_one_grant_is_reminded_of_every_so_often_and_warned_of_once():
    wait = Wait(START, START + 14 * HOUR)
    found = [((at - START) / HOUR, named[wait]) for at, named in reminders(4 * HOUR, [wait], START + DAY)]
    assert found == [(4, False), (8, False), (12, True)]


def test_a_lifetime_shorter_than_remind_has_one_warning_with_a_quarter_left():
    wait = Wait(START, START + 20 * MINUTE)
    assert reminders(4 * HOUR, [wait], START + DAY) == [(START + 15 * MINUTE, {wait: True})]


@pytest.mark.parametrize(("every", "lifetime"), [(4 * HOUR, 72 * HOUR), (4 * HOUR, 5 * HOUR), (7 * DAY, 12 * HOUR)])
def test_a_steady_stream_makes_few_reminders_and_none_expires_unwarned(every, lifetime):
    chance = random.Random(1)
    waits = [Wait(since := START + chance.randrange(2 * DAY), since + lifetime) for _ in range(60)]
    found, notice = reminders(every, waits, START + 9 * DAY), min(every // 2, lifetime // 4)
    assert min(later[0] - earlier[0] for earlier, later in pairwise(found)) >= notice
    for wait in waits:
        named = [(at, some[wait]) for at, some in found if wait in some]
        assert notice <= wait.expires_at - next(at for at, expiring in named if expiring) <= 2 * notice
        assert named[0][0] - wait.since <= 1.5 * every
        assert all(later[0] - earlier[0] <= every for earlier, later in pairwise(named))


@pytest.mark.parametrize(("lead", "minutes"), [(2 * HOUR, [90, 330]), (9 * HOUR, [240, 420]), (9 * MINUTE, [240])])
def test_a_scheduled_draft_is_warned_of_before_its_time_unless_it_has_just_been_announced(lead, minutes):
    wait = Wait(START, START + lead + 3 * DAY, START + lead)
    assert [(at - START) / MINUTE for at, _ in reminders(4 * HOUR, [wait], START + 7 * HOUR)] == minutes


def test_a_vote_does_not_restart_the_wait_of_a_scheduled_draft():
    row = GrantRow("g", "t", "a", "", "", PENDING, START + 2 * DAY, 0, START + HOUR, b"")
    assert wait_of(row, Record(created_at=START, send_at=START + DAY), DAY).since == START
    assert wait_of(row, Record(created_at=START, send_at=START + DAY, approved_at=START), DAY).since == START + HOUR


def test_times_from_a_clock_that_was_ahead_silence_nothing():
    ahead = START + 400 * DAY
    schedule = Schedule(HOUR, ahead, ahead).corrected(START)
    assert schedule.due(Wait(ahead, ahead + DAY), START) == START + HOUR
    assert schedule.due(Wait(START, START + 8 * MINUTE), START) == START + 6 * MINUTE


def test_a_vote_does_not_restart_a_wait_and_a_return_to_review_does():
    def since(expires_at, changed_at):
        row = GrantRow("g", "t", "a", "", "", PENDING, expires_at, 0, changed_at, b"")
        return wait_of(row, Record(created_at=START), DAY).since

    assert since(START + DAY, changed_at=START + HOUR) == START
    assert since(START + DAY + HOUR, changed_at=START + 2 * HOUR) == START + HOUR
    assert since(START + 9 * DAY, changed_at=START) == since(START + HOUR, changed_at=START) == START


def endpoint(**keys):
    return Endpoint.model_validate({"url": "https://a.example", "secret_file": "s"} | keys)


def test_only_people_are_reminded_unasked():
    assert (endpoint().remind, endpoint(format="slack").remind) == (None, 4 * HOUR)
    assert endpoint(format="slack", remind="off").remind is None
    assert endpoint(events="outcomes, sent").outcomes == set(OUTCOMES) and not endpoint().outcomes


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"events": ["delivered"]}, "'delivered' is not one of attention"),
        ({"events": []}, "would be told nothing"),
        ({"events": ["sent"], "format": "slack"}, "only a webhook"),
        ({"actors": []}, "at least 1"),
        ({"remind": "daily"}, "not a span of time"),
        ({"remind": "4ms"}, "at least"),
    ],
)
def test_a_mistaken_endpoint_is_refused(keys, said):
    with pytest.raises(ValidationError, match=said):
        endpoint(**keys)


@pytest.mark.parametrize(
    ("saved", "said"),
    [(None, "No such file"), *((text, "only whsec_") for text in ("", "whsec_", "whsec_a", f"SECRET={SECRET}"))],
)
def test_a_secret_that_no_receiver_could_share_is_refused(tmp_path, saved, said):
    if saved is not None:
        (tmp_path / "s").write_text(saved)
    with pytest.raises(SendlatchError, match=said):
        Poster("default", endpoint(secret_file=tmp_path / "s"), None)
