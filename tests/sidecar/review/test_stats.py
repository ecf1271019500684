import csv
import io

from sendlatch.v1 import history_pb2 as pb
from sendlatch_sidecar.core.spans import DAY, MINUTE
from sendlatch_sidecar.review.spreadsheet import csv_text
from sendlatch_sidecar.review.stats import ReportBuilder, rate_in_words


def past(decision, minutes=0, day=0, actor="a", **fields):
    at = day * DAY + 1
    times = {"requested_at": at, "decided_at": at + minutes * MINUTE}
    return pb.PastGrant(tenant="t", actor=actor, decision=f"DECISION_{decision}", **times, **fields)


def report(*grants):
    tally = ReportBuilder(lambda time: f"day {time // DAY}")
    tally.add(grants)
    return tally.report()


def test_rates_are_of_what_people_decided_and_an_edit_counts_once():
    figures = report(
        past("APPROVED", 1, sent=True),
        past("EDITED", 3, rule="r"),
        past("APPROVED", supersedes="g", sent=True, rule="r"),
        past("REJECTED", 5, day=2),
        past("CHANGES_REQUESTED", 2000, actor="b"),
        past("ALLOWED", rule="r", stopped=True),
        past("WAITING", actor="b"),
    )
    total = figures.total.as_json()
    assert [total[name] for name in ("requested", "reviewed", "approved", "sent", "stopped")] == [6, 4, 1, 2, 1]
    assert [total[f"{name}_rate"] for name in ("approval", "edit", "rejection")] == [0.25, 0.25, 0.5]
    assert total["median_review_seconds"] == 240 and list(figures.total.bands.values()) == [0, 3, 0, 0, 0, 1]
    assert [(one["agent"], one["requested"]) for one in figures.as_json()["agents"]] == [("a", 4), ("b", 2)]
    assert [(one["rule"], one["edit_rate"]) for one in figures.as_json()["rules"]] == [("", 0), ("r", 1)]
    assert {day: one.requested for day, one in figures.days.items()} == {"day 0": 5, "day 2": 1}
    assert sum(series.size for series in figures.total.series) == 6


def test_without_reviews_there_is_no_rate_and_no_time():
    for figures in (report(), report(past("ALLOWED"))):
        assert figures.total.in_words()[-4:] == ["-"] * 4
        assert figures.as_json()["total"]["approval_rate"] is None
    assert report(past("APPROVED", 0)).total.review_seconds(0.5) is None  # It came with its approval.


def test_one_rejection_in_a_thousand_is_not_rounded_away():
    assert list(map(rate_in_words, (0, 0.001, 0.5, 0.999, 1))) == ["0%", "<1%", "50%", ">99%", "100%"]


def test_csv_keeps_formulas_as_text_and_other_cells_as_they_are():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1", "\n=1", "＝1", '"=1']
    plain = ["a=b", "zoë@acme.example", 'say "hi", twice', "two\nlines", ""]
    (cells,) = csv.reader(io.StringIO(csv_text([[*formulas, *plain, "a;=1", "\x1b[2J", -1, None]])))
    assert all(cell.startswith("'") for cell in cells[: len(formulas)]) and cells[0] == "'=1+1"
    assert cells[len(formulas) :] == [*plain, "a;'=1", "[U+001B][2J", "-1", ""]
