"""`sendlatch review` has the page's safeguards."""

import os
import pty
import select
import subprocess
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from sendlatch.testing import LocalGate
from sendlatch_sidecar.cli.campaign import review_task
from tests.support import cli, email, environment, eventually, forked, state
from tests.support.campaigns import BAD, DANGER, campaign, offer
from tests.support.policy import rule


def states(gate, drafts):
    return "".join(state(gate, draft)[0] for draft in drafts)


def review(gate, drafts, *lines):
    return cli("review", "--task", drafts[0].task, gate=gate, input="\n".join([*lines, ""]))


def test_approving_all_leaves_out_danger_which_then_takes_a_word(gate):
    drafts = campaign(gate, 14, {3: DANGER, 5: BAD["discount"][0], 8: DANGER})
    shown = review(gate, drafts, "l", "x", "l", "3", "a", "a", "a", "s", "a", "yes", "s")
    assert shown.count("Our spring sale") == 1 + 3, "the template, and each draft that was left"
    assert "take {2: 10%} off" in shown and "3. To        p5@x.example" in shown
    assert "Slot 2: 90% · where 13 have “10%”" in shown.partition("stand out")[2]
    assert "approve these 12 without danger" in shown and "You approved 11" in shown
    assert states(gate, drafts) == "AAAPAPAAAAAAAA"


def test_rejecting_all_is_counted_and_confirmed(gate):
    drafts = campaign(gate, 3)
    shown = review(gate, drafts, "r", "r", "l", "3", "r", "yes", "Too soon", "s")
    assert "Reject 3 drafts?" in shown and "You rejected 2" in shown and states(gate, drafts) == "RRP"


def test_a_task_is_compared_without_a_call_for_each_draft(gate):
    task, client = email().task, Mock(wraps=gate.reviewer)
    drafts = [gate.agent.request(email(task=task, subject=word, text=f"{word} " * 9)) for word in ("A", "B", "C")]
    assert list(review_task(client, drafts)) == [draft.id for draft in drafts]
    assert len(client.method_calls) == 1


@pytest.mark.slow
def test_a_draft_that_reaches_a_cap_comes_next_with_the_notice():
    with LocalGate(policy=rule("cap", "recipients.exists(r, r.sent_day >= 1)", "review")) as gate:
        drafts = [gate.agent.request(offer(number, "sale", to="zoe@x.example")) for number in range(3)]
        shown = review(gate, drafts, "a", "a", "s")
        assert "You approved 1" in shown and shown.count("Not decided") == 2 and states(gate, drafts) == "AAP"


class Terminal:
    def __init__(self, ours):
        self._ours, self._unread = ours, ""

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, words):
        """What was printed up to these words."""

        def arrived():
            while select.select([self._ours], [], [], 0)[0] and words not in self._unread:
                self._unread += os.read(self._ours, 65536).decode(errors="replace")
            return words in self._unread

        eventually(arrived, 60)
        before, _, self._unread = self._unread.partition(words)
        return before


@contextmanager
def terminal(gate, *arguments):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*forked.COMMAND, *arguments], env=environment(gate, "reviewer"), **streams) as process:
        try:
            yield Terminal(ours)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.slow
def test_keys_typed_for_the_screen_before_are_ignored_and_it_says_so(gate):
    drafts = campaign(gate, 4, {0: DANGER})
    alone = gate.agent.request(email(task=drafts[0].task, subject="Refund", text="We will refund you 12,000 EUR."))
    other = gate.client(gate.add_token("carol", "reviewer"))
    with terminal(gate, "review", "--task", alone.task) as screen:
        screen.type("a\n")
        assert "was ignored" in screen.until("\n> ")
        other.reject(drafts[2].id, "Not her")
        screen.type("a\na\nyes\na")  # The last has no Enter, and must not start the next answer.
        shown = screen.until("\n> ")
        assert "You approved 2" in shown and "p2@x.example: carol rejected it: Not her" in shown
        assert "was ignored" in shown
        screen.type("\n")
        assert "[a] approve" in screen.until("\n> ")
        screen.type("a\nyes\n")
        assert "was ignored" in screen.until("Type yes to go on")
        assert states(gate, [*drafts, alone]) == "PARAP"
        screen.type("yes\n")
        shown = screen.until("\n> ")
        assert "12,000 EUR" in shown and "was ignored" not in shown
        assert states(gate, [*drafts, alone]) == "AARAP"


@pytest.mark.slow
def test_approve_by_its_short_id_has_the_same_safeguards(gate):
    drafts = campaign(gate, 1, {0: DANGER})
    with terminal(gate, "list", "--task", drafts[0].task) as screen:
        short = screen.until("PENDING").strip()
    assert short == drafts[0].id[-8:]
    for answer, said, then in (("y", "Not approved", "P"), ("yes", "APPROVED", "A")):
        with terminal(gate, "approve", short) as screen:
            screen.type("y\n")
            assert "was ignored" in screen.until("Approve this email?")
            screen.type("y\n")
            screen.until("Type yes to go on")
            screen.type(f"{answer}\n")
            screen.until(said)
        assert states(gate, drafts) == then
