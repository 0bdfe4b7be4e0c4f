from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb import OpencliError
from opencli_nb.jobs.schedule import local_time, parse_duration, parse_schedule


def following(schedule, start, count):
    start = moment = datetime.fromisoformat(start).timestamp()
    times = []
    for _ in range(count):
        moment = parse_schedule(schedule).next_after(moment, start)
        times.append(f"{local_time(moment):%d %H:%M%z}")
    return times


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("every 15 minutes", "every 15 minutes"),
        (" Every  Hour\n", "every hour"),
        ("2h", "every 2 hours"),
        ("1h 30m", "every 90 minutes"),
        ("every\u00a01.5 days", "every 36 hours"),
        (timedelta(days=14), "every 2 weeks"),
        ("@daily", "0 0 * * *"),
        ("hourly", "0 * * * *"),
        ("30\t7 * *  MON-FRI", "30 7 * * mon-fri"),
    ],
)
def test_schedules_as_people_type_them(typed, stored):
    assert str(parse_schedule(typed)) == stored
    assert parse_schedule(stored) == parse_schedule(typed)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "five fields"),
        (60, "five fields"),
        ("every second week", "five fields"),
        ("every 2 months", "five fields"),
        ("* * * * * *", "five fields"),
        ("0 25 * * *", "Bad hour"),
        ("0 0 30 2 *", "Bad day-of-month"),
        ("10s", "between a minute and a year"),
        (timedelta(hours=-1), "between a minute and a year"),
    ],
)
def test_a_bad_schedule_names_the_cause(typed, cause):
    with pytest.raises(OpencliError, match=cause):
        parse_schedule(typed)


def test_durations():
    assert [parse_duration(d) for d in (5, "90s", "1 h 5 min", timedelta(minutes=2))] == [
        5,
        90,
        3900,
        120,
    ]
    with pytest.raises(OpencliError, match="not a length of time"):
        parse_duration("30")


@pytest.mark.parametrize("schedule", ["30 2 * * *", "every day"])
def test_a_daily_time_comes_once_a_day_when_the_clocks_change(berlin, schedule):
    skipped, after = following(schedule, "2026-03-28T02:30+01:00", 2)
    assert (skipped[:5], after) == ("29 03", "30 02:30+0200")
    assert following(schedule, "2026-10-24T02:30+02:00", 2) == ["25 02:30+0200", "26 02:30+0100"]


@pytest.mark.parametrize("schedule", ["0 * * * *", "every hour"])
def test_an_hourly_one_comes_every_real_hour(berlin, schedule):
    assert following(schedule, "2026-10-25T01:00+02:00", 3) == [
        "25 02:00+0200",
        "25 02:00+0100",
        "25 03:00+0100",
    ]


def test_a_late_run_does_not_push_back_the_next():
    assert parse_schedule("every hour").next_after(3600 * 5 + 299, 0) == 3600 * 6


@given(
    schedule=st.sampled_from(["30 2 * * *", "*/20 * * * *", "0 9 * * mon", "7m", "1d", "1w"]),
    start=st.integers(1_760_000_000, 1_790_000_000),
    moment=st.sampled_from([1_792_890_000, 1_806_195_600]),  # the clocks change
    offset=st.floats(-90_000, 90_000),
)
def test_the_next_time_is_the_first_one_in_the_future(berlin, schedule, start, moment, offset):
    schedule, moment = parse_schedule(schedule), moment + offset
    due = schedule.next_after(moment, start)
    assert moment < due <= moment + 7 * 86_400 + 3600
    assert schedule.next_after(max(moment, due - 1), start) == due


@given(st.text() | st.text("0123456789*/-,#lwh m.@", max_size=20))
def test_any_text_is_a_schedule_or_a_clear_error(text):
    try:
        schedule = parse_schedule(text)
    except OpencliError:
        return
    assert schedule.describe()
    assert schedule.next_after(1e9, 0) > 1e9
