from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentflow.schedules.times import Times
from agentflow.workflow.errors import InvalidInput


def after(cron, zone, moment, count=3):
    times = Times.read(cron, zone)
    return [f"{times.local(each):%d %H:%M%z}" for each in islice(times.after(datetime.fromisoformat(moment)), count)]


@pytest.mark.parametrize(
    ("cron", "moment", "expected"),
    [
        # On 31 March 2030, Berlin goes from 02:00 to 03:00.
        ("30 2 * * *", "2030-03-30 00:00Z", ["30 02:30+0100", "31 03:00+0200", "01 02:30+0200"]),
        ("0,30 2,3 * * *", "2030-03-30 23:00Z", ["31 03:00+0200", "31 03:30+0200", "01 02:00+0200"]),
        ("30 * * * *", "2030-03-31 00:00Z", ["31 01:30+0100", "31 03:30+0200", "31 04:30+0200"]),
        # On 27 October, it goes from 03:00 back to 02:00.
        ("30 2 * * *", "2030-10-26 00:00Z", ["26 02:30+0200", "27 02:30+0200", "28 02:30+0100"]),
        ("30 * * * *", "2030-10-27 00:00Z", ["27 02:30+0200", "27 02:30+0100", "27 03:30+0100"]),
        ("30 2 * * *", "2030-10-27 01:10Z", ["28 02:30+0100", "29 02:30+0100", "30 02:30+0100"]),
    ],
)
def test_a_fixed_time_comes_once_when_the_clocks_change_and_a_wildcard_follows_real_time(cron, moment, expected):
    assert after(cron, "Europe/Berlin", moment) == expected


@pytest.mark.parametrize("zone", ["America/Santiago", "Australia/Lord_Howe", "America/New_York", "Africa/Cairo"])
@pytest.mark.parametrize("cron", ["0 0 * * *", "15 2 * * *", "30 23 * * *"])
def test_a_daily_time_comes_on_each_day_of_a_year_once(zone, cron):
    times, now, days = Times.read(cron, zone), datetime(2030, 1, 1, tzinfo=UTC), []
    for _ in range(365):
        now = next(times.after(now + timedelta(seconds=0.4)))
        days.append(times.local(now).date())
    assert days == [days[0] + timedelta(days=each) for each in range(365)]


@pytest.mark.parametrize(
    ("cron", "zone", "read"),
    [
        (" 30  9 * * MON-FRI ", "europe/berlin", ("30 9 * * mon-fri", "Europe/Berlin")),
        ("@daily", "New York", ("0 0 * * *", "America/New_York")),
        ("'0 8, 17 ? * mon–fri'", "utc", ("0 8,17 * * mon-fri", "UTC")),
        ("0 18 L * *", "GMT", ("0 18 l * *", "UTC")),
    ],
)
def test_times_are_read_as_people_type_them(cron, zone, read):
    assert Times.read(cron, zone) == Times(*read)


@pytest.mark.parametrize(
    ("cron", "zone", "why"),
    [
        ("* * * * * *", "UTC", "needs five fields, and has 6"),
        ("", "UTC", "has 0"),
        ("0 25 * * *", "UTC", "The hour is not"),
        ("0 0 30 2 *", "UTC", "The day of the month is not"),
        ("0 0 */20 2 mon#2", "UTC", "No day is ever like this"),
        ("0 0 * * *", "EST", "does not name one time zone"),
        ("0 0 * * *", "../../etc/passwd", "does not name one time zone"),
    ],
)
def test_a_mistake_is_named(cron, zone, why):
    with pytest.raises(InvalidInput, match=why):
        Times.read(cron, zone)


@given(st.lists(st.text("*/-,#lw0125\0²", min_size=1, max_size=4) | st.just("*"), min_size=5, max_size=5))
def test_whatever_is_typed_is_refused_or_can_be_put_in_words(fields):
    try:
        times = Times.read(" ".join(fields), "Asia/Kolkata")
    except InvalidInput:
        return
    assert times.in_words.endswith("Asia/Kolkata time")
