"""Dates as people type them."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendlatch._wire.periods import period, period_in_words
from sendlatch.errors import Invalid

BERLIN = ZoneInfo("Europe/Berlin")
# A Thursday there, and still Wednesday in UTC.
NOW = datetime(2027, 1, 7, 0, 30, tzinfo=BERLIN)
TUESDAY = [
    *("2027-01-05", " 2027/1/5 ", "20270105", "5 Jan 2027", "5-jan-2027", "January 5th, 2027", "5th of January"),
    *("Jan. 5", "Tue, 5 Jan 2027", "tuesday", "Last  Tuesday", "tues", "2 days ago", date(2027, 1, 5)),
]


def read(text):
    ends = (period(text, None, BERLIN, NOW).since, period(None, text, BERLIN, NOW).until)
    return tuple(f"{end.ToDatetime(BERLIN):%Y-%m-%d %H:%M}".removesuffix(" 00:00") for end in ends)


def test_a_day_is_taken_whole_in_the_readers_zone():
    assert {text: read(text) for text in TUESDAY} == dict.fromkeys(TUESDAY, ("2027-01-05", "2027-01-06"))
    expected = {
        "today": ("2027-01-07", "2027-01-08"),
        "yesterday": ("2027-01-06", "2027-01-07"),
        "thursday": ("2027-01-07", "2027-01-08"),
        "last thursday": ("2026-12-31", "2027-01-01"),
        "24 Dec": ("2026-12-24", "2026-12-25"),
        "24/12/2026": ("2026-12-24", "2026-12-25"),
        "12/24/2026": ("2026-12-24", "2026-12-25"),
        "2026-12": ("2026-12-01", "2027-01-01"),
        "Dec 2026": ("2026-12-01", "2027-01-01"),
        "last month": ("2026-12-01", "2027-01-01"),
        "December": ("2026-12-01", "2027-01-01"),
        "jan": ("2027-01-01", "2027-02-01"),
        "2026": ("2026-01-01", "2027-01-01"),
        "last year": ("2026-01-01", "2027-01-01"),
        "last week": ("2026-12-28", "2027-01-04"),
    }
    assert {text: read(text) for text in expected} == expected


def test_a_day_on_which_the_clocks_change_has_its_true_length():
    day = period("2026-10-25", "2026-10-25", BERLIN)
    assert day.until.seconds - day.since.seconds == 25 * 3600


def test_a_time_is_one_moment():
    moments = [
        *(
            "2027-01-05 14:30",
            "2027-01-05T14:30:00.000",
            "2027-01-05T13:30Z",
            "2027-01-05 13:30 UTC",
            "34h",
            "2040 min",
        ),
        *("2027-01-05 08:30 -05:00", "5 Jan 2:30pm", "last tuesday at 14:30", "5 Jan 2027, 13:30 UTC", "34 hours ago"),
        *("2027-01-05 14.30", "2027-01-05 8:30-05", "5 Jan 19:00 GMT+5:30", "Tue, 05 Jan 2027 08:30:00 -0500 (EST)"),
        datetime(2027, 1, 5, 13, 30, tzinfo=UTC),
    ]
    assert {text: read(text) for text in moments} == dict.fromkeys(moments, ("2027-01-05 14:30",) * 2)
    assert [read(text)[0] for text in ("7d", "12am", "9:15")] == ["2026-12-31 00:30", "2027-01-07", "2027-01-07 09:15"]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("05/01/2027", "could be 05 January or 01 May"),
        ("5.1.27", "ambiguous"),
        ("2026-10-25 02:30", "clocks changed"),
        ("2027-03-28 02:30", "clocks changed"),
        ("Mon 5 Jan 2027", "is a Tuesday"),
        ("2027-02-30", "not a date"),
        ("5 Jan 13pm", "not a date"),
        ("6M", "minutes or months"),
        ("5 Jan 14:30 IST", "Write its offset"),
        ("5 Jan 14:30 +25:00", "not a date"),
        ("0001-01-01", "not a date|too far"),
        (datetime(2027, 1, 5), "no time zone"),
        (17, "not a date"),
    ],
)
def test_what_could_be_read_in_two_ways_or_in_none_is_refused_with_why(text, why):
    with pytest.raises(Invalid, match=f"^since: .*({why})"):
        period(text, None, BERLIN, NOW)


def test_a_period_is_said_back_as_it_was_read_and_cannot_run_backwards():
    pairs = [("tue", "tue"), ("mon", "tue 9:00"), (None, "tue"), ("tue", None), (None, None)]
    assert [period_in_words(period(*pair, BERLIN, NOW), BERLIN) for pair in pairs] == [
        "on Tue 05 Jan 2027",
        "from Mon 04 Jan 2027 to Tue 05 Jan 2027, 09:00",
        "up to Tue 05 Jan 2027",
        "since Tue 05 Jan 2027",
        "at any time",
    ]
    with pytest.raises(Invalid, match="Swap"):
        period("tue", "mon", BERLIN, NOW)


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([*"-/.: 019٣²T+z", "jan", "last ", "9999", "999999", "weeks", "pm", "12-31"])).map("".join)
)
def test_no_text_gives_another_error(text):
    try:
        assert period(None, text or "now", BERLIN, NOW).HasField("until")
    except Invalid as error:
        assert str(error).startswith("until: ")
