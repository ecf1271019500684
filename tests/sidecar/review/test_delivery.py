import pytest

from sendlatch.v1.grant_pb2 import STATE_APPROVED, Grant
from sendlatch_sidecar.core.spans import parse_span
from sendlatch_sidecar.gate.pauses import Pause
from sendlatch_sidecar.review.delivery import Mailers, in_undo_window
from sendlatch_sidecar.review.presentation import span_in_words, state_in_words

PAUSES = [Pause("default", "sales", "535 Bad login", "Check the password.", 0)]


@pytest.mark.parametrize(
    ("fields", "has_mailer", "said"),
    [
        ({"mailbox": "support"}, True, "queued for the mailer"),
        ({"mailbox": "sales", "tenant": "other"}, True, "queued for the mailer"),
        ({"mailbox": "sales"}, True, "535 Bad login"),
        ({"mailbox": "support"}, False, "No mailer runs here"),
        ({"mailbox": "support", "claim": 1, "reason": "451 Later"}, True, "did not get through: 451 Later"),
        ({"send": False}, False, "adapter may send it"),
    ],
)
def test_an_approved_email_is_called_queued_only_if_nothing_holds_it(fields, has_mailer, said):
    grant = Grant(**{"state": STATE_APPROVED, "send": True, "tenant": "default"} | fields)
    words = state_in_words(grant, Mailers(PAUSES, lambda _: has_mailer).hold(grant))
    assert said in words and ("queued" in words) == ("queued" in said)


def test_an_undo_window_is_never_said_to_be_longer_than_it_is():
    said = [span_in_words(parse_span(span)) for span in ("500ms", "90s", "1m", "659s", "36h")]
    assert said == ["0.5 seconds", "90 seconds", "1 minute", "10 minutes", "36 hours"]


def test_the_wait_after_a_failed_try_is_no_undo_window():
    waiting = {"state": STATE_APPROVED, "not_before": {"seconds": 10}}
    window = waiting | {"undo": {"seconds": 10}}
    assert in_undo_window(Grant(**window), 0) and in_undo_window(Grant(**window, claim=1), 0)
    assert not in_undo_window(Grant(**window), 10_000_000)
    assert not in_undo_window(Grant(**waiting), 0) and not in_undo_window(Grant(**window, claim=1, reason="451"), 0)
