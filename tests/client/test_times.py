from datetime import UTC, datetime

import pytest

from sendlatch._message import times
from sendlatch.errors import Invalid


@pytest.mark.parametrize(
    "text",
    ["2030-01-07T09:30Z", " 2030-01-07 09:30:00 utc", "2030-01-07T10:30:00.000+01", "20300107T0430-0500"],
)
def test_a_time_with_its_offset_is_read(text):
    assert times.parse(text, "send_at") == datetime(2030, 1, 7, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("time", ["09.30+01:00", "09:30.5Z", "09:30p+01:00", "09:30-03.30", "09:30+01:99", "09:30"])
def test_a_time_that_could_be_misread_is_refused(time):
    with pytest.raises(Invalid, match="offset from UTC"):
        times.parse(f"2030-01-07 {time}", "send_at")
