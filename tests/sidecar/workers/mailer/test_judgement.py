"""The parts of the mailer that have no I/O."""

from itertools import count, pairwise

import pytest

from sendlatch import Outcome
from sendlatch.adapter import Result
from sendlatch.v1.grant_pb2 import Grant
from sendlatch_sidecar.gate import Pause
from sendlatch_sidecar.gate.news.pauses import next_notice
from sendlatch_sidecar.workers.mailer.backlog import MAX_BYTES_IN_HAND, Backlog
from sendlatch_sidecar.workers.mailer.blame import MAX_EXCUSES, Blame, Culprit
from sendlatch_sidecar.workers.mailer.connection_limit import ConnectionLimit
from sendlatch_sidecar.workers.mailer.pause import Cause, Paused, loggable
from sendlatch_sidecar.workers.mailer.rate import Rate

EMAIL, SUSPECTED, ACCOUNT = Culprit
NUMBERS = count()
CAP = Result(Outcome.PAUSED, "550 5.4.5 Over the cap")


def grant(to=None, task="", **summary):
    number = next(NUMBERS)
    return Grant(id=str(number), task=task, summary={"recipients": [to or f"p{number}@x.example"], **summary})


def faults(blame, details, to=None, outcome=Outcome.REFUSED):
    grants = [grant(to, subject=f"Offer {'x' * at}y") for at in range(len(details))]
    said = (
        d.format(to=g.summary.recipients[0], id=g.id, subject=g.summary.subject)
        for g, d in zip(grants, details, strict=True)
    )
    return [blame.judge(g, Result(outcome, d), 1).culprit for g, d in zip(grants, said, strict=True)]


@pytest.mark.parametrize(
    "detail",
    [
        "554 5.7.0 No more [id=a{id}b] - gsmtp",
        "Sent to nobody. {to}: 550 <{to}>: Denied",
        "550 5.1.0 Sender address rejected: User unknown",
        "550 Mailbox unavailable",
        "554 5.7.1 Rejected: invalid user account",
        '550 Held "{subject}"',
        "",
    ],
)
@pytest.mark.parametrize("outcome", [Outcome.REFUSED, Outcome.NOT_SENT])
def test_the_same_refusal_of_three_emails_is_the_accounts_whatever_it_quotes(detail, outcome):
    assert faults(Blame(), [detail] * 3, outcome=outcome) == [SUSPECTED, SUSPECTED, ACCOUNT]


@pytest.mark.parametrize(
    ("details", "to"),
    [
        (["554 5.7.1 Spam", "554 5.7.1 Virus", "554 5.7.1 Bad link"], None),
        (["{to}: 550 5.7.1 Blocked"] * 4, "same@x.example"),
        (["{to}: 550 5.1.1 Gone"] * 4, None),
        (["550 No such user here"] * 4, None),
        (["{to}: 550 5.1.1 Gone"] * 50, None),
        (["{to}: 550 Unrouteable address"] * 9, None),
        (["{to}: 550 5.4.1 Recipient address rejected: Access denied. AS(201806281)"] * 9, None),
        (["{to}: 550 5.5.0 Requested action not taken: mailbox unavailable"] * 9, None),
        (["{to}: 554 delivery error: dd This user doesn't have a yahoo.com account"] * 9, None),
    ],
)
def test_refusals_that_differ_or_are_of_a_recipient_pause_nothing(details, to):
    assert ACCOUNT not in faults(Blame(), details, to)


@pytest.mark.parametrize(
    ("details", "to"),
    [
        ([f"554 5.7.1 Suspended, ticket {letter * 8}" for letter in "ABCDEFGHIJKL"], None),
        (["{to}: 550 5.7.1 Account suspended"] * 12, "same@x.example"),
        (["{to}: 550 5.2.1 Your account has been disabled"] * 12, None),
        (["{to}: 550 Mailbox unavailable. Reject due to policy restrictions."] * 12, None),
    ],
)
def test_ten_refusals_in_a_row_are_the_accounts_however_they_are_worded(details, to):
    found = faults(Blame(), details, to)
    assert ACCOUNT not in found[:9] and found[9:] == [ACCOUNT] * 3


def test_a_restart_fails_no_more_emails_for_a_refusal_that_reads_like_a_recipients():
    (blame := Blame()).presume("ann@x.example: 550 5.2.1 Disabled", 0)
    assert faults(blame, ["{to}: 550 5.2.1 Disabled"]) == [ACCOUNT]


def test_a_run_of_refusals_that_were_the_emails_own_pauses_only_once():
    blame, grants, words = Blame(), [grant() for _ in range(20)], ("x" * length for length in count(1))

    def judged(now):
        return {blame.judge(one, Result(Outcome.REFUSED, f"554 {next(words)}"), now).culprit for one in grants}

    assert ACCOUNT in judged(1)
    blame.accepted(2)
    assert judged(3) == {SUSPECTED}


@pytest.mark.parametrize(("began", "third"), [(2, SUSPECTED), (0, ACCOUNT)])
def test_only_an_email_that_began_after_a_refusal_clears_the_account_of_it(began, third):
    faults(blame := Blame(), ["554 No"] * 2)
    blame.accepted(began)
    assert blame.judge(grant(), Result(Outcome.REFUSED, "554 No"), 3).culprit is third


def test_three_uncertain_sends_pause_and_stay_uncertain():
    blame = Blame()
    found = [blame.judge(grant(), Result(Outcome.UNCERTAIN, "No reply"), 1)[:2] for _ in range(3)]
    assert found == [(fault, Outcome.UNCERTAIN) for fault in (EMAIL, EMAIL, ACCOUNT)]


def test_emails_that_are_refused_again_after_another_got_through_do_not_pause_again():
    blame, grants, spam = Blame(), [grant() for _ in range(3)], Result(Outcome.REFUSED, "554 Spam")
    assert [blame.judge(one, spam, 1).culprit for one in grants][-1] is ACCOUNT
    blame.accepted(2)
    assert {blame.judge(one, spam, 3)[:2] for one in grants} == {(SUSPECTED, Outcome.REFUSED)}


@pytest.mark.parametrize("limit", [CAP, Result(Outcome.REFUSED, "554 Enough for now")])
def test_a_limit_that_lets_one_waiting_email_through_at_a_time_costs_the_rest_nothing(limit):
    blame, waiting = Blame(), [grant() for _ in range(6)]
    for one in waiting:
        blame.judge(one, limit, 0)
    for now in range(1, 10, 2):
        blame.accepted(now, sent := waiting.pop().id)
        blame.forget(sent)
        assert {blame.judge(one, limit, now + 1)[:2] for one in waiting} == {(ACCOUNT, Outcome.PAUSED)}
    blame.forget(waiting.pop().id)
    assert blame.judge(grant(), limit._replace(outcome=Outcome.REFUSED), 11).culprit is SUSPECTED


@pytest.mark.parametrize(("crowded", "others", "excused"), [(False, 0, 1), (True, 0, 3), (False, 1, 3)])
def test_a_pause_that_singles_one_email_out_counts_against_it(crowded, others, excused):
    blame, poison, found = Blame(), grant(), []
    for _ in range(others):
        blame.judge(grant(), CAP, 0)
    for now in range(1, 10, 2):
        found.append(blame.judge(poison, CAP, now, crowded)[:2])
        blame.accepted(now + 1)
    assert found == [(ACCOUNT, Outcome.PAUSED)] * excused + [(EMAIL, Outcome.NOT_SENT)] * (5 - excused)


def test_an_email_with_none_to_compare_it_with_uses_its_tries_in_the_end():
    blame, alone = Blame(), grant()
    outcomes = [blame.judge(alone, CAP, now).outcome for now in range(MAX_EXCUSES + 1)]
    assert outcomes == [Outcome.PAUSED] * MAX_EXCUSES + [Outcome.NOT_SENT]


def test_a_new_email_does_not_wait_out_the_long_pause_of_one_other():
    paused, poison, new = Paused(0), grant(), grant()
    paused.tried(poison)
    paused.failures = 20
    assert [paused.choose(due, 1) for due in ([poison], [poison, new])] == [None, new]
    assert paused.choose([poison], 300) == poison


def test_a_pause_is_tested_with_the_email_least_like_the_refused():
    paused, due = Paused(0), [grant(task=task) for task in ("sale", "sale", "reply", "sale")]
    paused.tried(due[0])
    assert paused.choose(due, 1).task == "reply"


def looks(cause, seconds):
    """When a pause looks, and with which of 200 emails, if every look is refused."""
    paused, due, found = Paused(0), [grant() for _ in range(200)], []
    paused.cause, paused.failures = cause, 1
    for one in due[:3]:
        paused.tried(one)
    for now in range(seconds):
        if chosen := paused.choose(due, now):
            paused.tried(chosen)
            paused.failures, paused.last_probe = paused.failures + 1, now
            found.append((now, chosen.id))
    return found, {one.id for one in due[:3]}


def test_greylisting_ends_a_pause_without_waiting_for_every_untried_email():
    found, first = looks(Cause.REPEATED, 700)
    seen, repeats = dict.fromkeys(first, 0), []
    for now, grant_id in found:
        if grant_id in seen:
            repeats.append(now - seen[grant_id])
        seen.setdefault(grant_id, now)
    assert repeats[0] < 10 and max(repeats) > 300 and len(repeats) < 10


def test_repeats_do_not_put_off_the_next_untried_email():
    found, first = looks(Cause.REPEATED, 700)
    firsts = {grant_id: now for now, grant_id in reversed(found) if grant_id not in first}
    assert max(later - earlier for earlier, later in pairwise(sorted(firsts.values()))) == 30


@pytest.mark.parametrize(("task", "wait"), [("reply", 1), ("sale", 30)])
def test_a_later_email_does_not_wait_behind_a_campaign_that_is_refused(task, wait):
    paused, due = Paused(0), [*(grant(task="sale") for _ in range(30)), later := grant(task=task)]
    paused.cause, paused.failures = Cause.REPEATED, 10
    for one in due[:10]:
        paused.tried(one)
    assert paused.choose(due, wait) == later


@pytest.mark.parametrize("domain", ["x.example", "{}.example"], ids=["one domain", "each its own"])
def test_an_earlier_email_does_not_wait_behind_refused_ones_that_keep_coming(domain):
    paused, due, probes = Paused(0), [grant() for _ in range(6)], []
    paused.cause, paused.failures, good = Cause.REPEATED, 1, due[5]
    for one in due[:3]:
        paused.tried(one)
    for now in range(15):
        due.append(later := grant())
        later.summary.recipients[:] = [f"jane@{domain.format(now)}"]
        if chosen := paused.choose(due, now):
            paused.tried(chosen)
            paused.failures, paused.last_probe = paused.failures + 1, now
            probes.append(chosen)
    assert good in probes


def test_an_hour_without_answers_leaves_few_more_emails_in_doubt():
    assert 10 < len(looks(Cause.UNCERTAIN, 3600)[0]) < 20


def backlog_of(grants):
    backlog = Backlog()
    for one in grants:
        backlog.put(one, 0)
    backlog.advance(1)
    return backlog


@pytest.mark.parametrize("large", [{"size": 2**21}, {"recipient_count": 300}])
def test_large_emails_leave_a_connection_for_small_ones(large):
    in_hand, small = [grant(**large), grant(**large)], grant()
    assert backlog_of([grant(**large), small]).startable(3, in_hand, 1) == [small]


def test_large_emails_in_hand_are_bounded_and_one_always_fits():
    third, huge = [grant(size=MAX_BYTES_IN_HAND // 3) for _ in range(5)], grant(size=2 * MAX_BYTES_IN_HAND)
    assert backlog_of(third).startable(32, []) == third[:3]
    assert backlog_of([huge]).startable(1, []) == [huge]
    assert backlog_of([huge, *third]).startable(32, third[:1]) == []


def test_an_email_waits_for_its_latest_time_and_not_once_dropped():
    backlog, (moved, dropped) = Backlog(), (grant(), grant())
    for one, when in ((moved, 1), (dropped, 1), (moved, 5)):
        backlog.put(one, when)
    backlog.drop(dropped.id)
    backlog.advance(2)
    assert not backlog.any_due
    backlog.advance(5)
    assert backlog.startable(3, []) == [moved]


def test_a_held_senders_emails_wait_whether_they_are_due_or_come_later():
    held, later, other = grant(sender="a@x.example"), grant(sender="A@x.example"), grant(sender="b@x.example")
    backlog = backlog_of([held, other])
    backlog.hold_sender(held, 1, 10)
    backlog.put(later, 2)
    backlog.advance(10)
    assert backlog.startable(3, []) == [other]
    backlog.advance(11)
    assert len(backlog.startable(3, [])) == 3


def test_the_rate_counts_emails_in_hand_and_for_a_minute_after():
    (rate := Rate(3)).count(10)
    assert [rate.room(2, 69), rate.room(2, 70)] == [0, 1]


def test_a_server_that_keeps_refusing_more_connections_is_asked_ever_more_seldom():
    limit, asked = ConnectionLimit(8), []
    for now in range(400):
        if limit.allowed(now) > 3:
            asked.append(now)
            limit.narrow(3, now)
    assert asked[:5] == [0, 1, 3, 7, 15] and asked[-1] - asked[-2] == 60
    assert [limit.allowed(now) for now in range(1000, 1003)] == [4, 6, 8]


def test_a_pause_is_news_once_it_has_lasted_and_names_no_recipient():
    pauses = {"sales": Pause("default", "sales", "550 <ann@x.example>: Denied", "Look.", since=10)}
    assert next_notice("default", pauses, {}, before=9) is None
    notice = next_notice("default", pauses, {}, before=10)
    assert notice.data["cause"] == "550 <[address]>: Denied"
    assert next_notice("default", pauses, notice.told, before=11) is None
    assert next_notice("default", {}, notice.told, before=11).kind == "mailbox.resumed"


@pytest.mark.parametrize(
    ("cause", "logged"), [("111] Connection refused", "Connection refused"), ("-2] x", "Errno -2")]
)
def test_the_log_gives_a_systems_error_in_words_where_it_knows_them(cause, logged):
    assert loggable(f"Cannot use the mail server a.example:25: [Errno {cause}") == logged


def test_only_emails_that_shared_a_refusal_get_another_try_once_one_gets_through_and_only_one():
    blame, (first, second, alone) = Blame(), (grant() for _ in range(3))
    for one, detail in ((first, "554 Closed"), (second, "554 Closed"), (alone, "554 Spam")):
        assert blame.judge(one, Result(Outcome.REFUSED, detail), 1).culprit is SUSPECTED
    blame.accepted(2)
    after = [blame.after_success(one.id, Outcome.REFUSED) for one in (first, second, alone)]
    assert after == [Outcome.PAUSED, Outcome.PAUSED, Outcome.REFUSED]
    for one in (first, second):
        blame.judge(one, Result(Outcome.REFUSED, "554 Closed"), 3)
    assert {blame.after_success(one.id, Outcome.REFUSED) for one in (first, second)} == {Outcome.REFUSED}
