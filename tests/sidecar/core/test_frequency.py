"""Counting one person's emails, against a count that tries every window."""

from random import Random

from sendlatch_sidecar.core.frequency import MAX_GONE, Booking, Mailings, people_of
from sendlatch_sidecar.core.spans import DAY, HOUR, MINUTE, WEEK

NOW = 1000 * DAY


def fullest(times, span, time):
    return max(sum(end - span < one <= end for one in times) for end in [time, *times] if time <= end < time + span)


def holding(bookings):
    mailings = Mailings()
    for booking in bookings:
        mailings.add(booking)
    return Mailings(mailings.serialized(NOW))


def test_the_count_is_that_of_the_fullest_window_around_the_time():
    chance = Random(1)

    def some(count, first_day, last_day):
        return [NOW + chance.randint(4 * first_day, 4 * last_day) * 6 * HOUR for _ in range(count)]

    for size in range(200):
        gone, booked, (time,) = some(size % 7, -9, 0), some(size % 11, -2, 16), some(1, 0, size % 9)
        mailings = holding([*map(Booking, gone), *(Booking(start, start + DAY) for start in booked)])
        times = gone + [max(start, NOW) for start in booked if start + DAY > NOW]
        assert mailings.around(time, NOW) == (fullest(times, DAY, time), fullest(times, WEEK, time))


def test_with_very_many_booked_it_never_counts_too_few():
    times = [NOW + number * 47 * MINUTE for number in range(1, 400)]
    time = NOW + 5 * DAY
    counts = holding(Booking(start, start + DAY) for start in times).around(time, NOW)
    assert counts.day == fullest(times, DAY, time)
    assert 0 <= counts.week - fullest(times, WEEK, time) <= 3


def test_what_is_kept_of_one_person_is_bounded():
    assert holding(Booking(NOW - MAX_GONE * 2 + at) for at in range(MAX_GONE + 50)).around(NOW, NOW).day == MAX_GONE
    assert len(holding(Booking(NOW - WEEK - at) for at in range(500)).serialized(NOW)) < 200


def test_an_email_that_went_by_a_clock_that_was_ahead_counts_now():
    assert holding([Booking(NOW + 30 * DAY)]).around(NOW, NOW) == (1, 1)


def test_case_and_a_tag_make_no_other_person():
    assert len(people_of(["Zoe@a.example", "zoe+x@a.example", "zoe@b.example"])) == 2
