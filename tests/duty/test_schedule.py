from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opencli_nb import OpencliError
from opencli_nb.durations import parse_duration
from opencli_nb.duty.schedule import local_time, parse_schedule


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
        ("every day at 9", "0 9 * * *"),
        ("every monday", "0 0 * * mon"),
        ("weekdays", "0 0 * * mon-fri"),
        ("Every weekday at 7:30", "30 7 * * mon-fri"),
        ("daily at 9am and 5 pm", "0 9,17 * * *"),
        ("at 12am on weekends", "0 0 * * sat,sun"),
        ("9.15 every Tues, Thursday and sat", "15 9 * * tue,thu,sat"),
        ("Mondays to Fridays, at noon", "0 12 * * mon-fri"),
        ("fri-mon 18:00", "0 18 * * fri,sat,sun,mon"),
        ("weekly on sunday at 12:30pm", "30 12 * * sun"),
        ("at 9", "0 9 * * *"),
        ("every month on the 15th at 8", "0 8 15 * *"),
        ("every month", "0 0 1 * *"),
        ("on the 2nd of each month at 9 p.m.", "0 21 2 * *"),
        ("last day of the month", "0 0 l * *"),
        ("daily at 9am and 17:00", "0 9,17 * * *"),
        ("monthly on the last day", "0 0 l * *"),
        ("every day at 9 in america/new_york", "0 9 * * * America/New_York"),
        ("30 7 * * * (UTC)", "30 7 * * * UTC"),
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
        ("every day at 25", "25 is not a time of day"),
        ("mondays at 13pm", "13pm is not a time of day"),
        ("daily at 9 and 17:30", "equally many minutes"),
        ("daily at 3 and 5pm", "its am or pm"),
        ("daily at 9:30am and 5:30", "its am or pm"),
        ("every month on the 31st", "Not every month"),
        ("every other monday at 9", "not understood"),
        ("every 2 days at 9", "not understood"),
        ("daily at 9 Europe/Atlantis", "No time zone is called"),
        ("every day Europe/Dublin", "interval has no time zone"),
        ("monday, " * 999, "over 1,000 characters"),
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


@pytest.mark.parametrize(
    ("name", "winter", "summer"),
    [
        ("Europe/Dublin", "+0000", "+0100"),  # whose winter time is the exception
        ("Africa/Casablanca", "+0100", "+0100"),
        ("Australia/Lord_Howe", "+1100", "+1030"),
        ("CET-1CEST,M3.5.0,M10.5.0/3", "+0100", "+0200"),
    ],
)
def test_nine_is_nine_on_the_clock_and_the_zone_is_named(zone, name, winter, summer):
    zone(name)
    assert following("every day at 9", "2026-01-10T12:00Z", 1) == [f"11 09:00{winter}"]
    assert following("every day at 9", "2026-07-10T12:00Z", 1) == [f"11 09:00{summer}"]
    assert parse_schedule("every day at 9").describe() == f"At 09:00 every day ({name})"


@given(
    name=st.sampled_from(["Europe/Dublin", "America/Santiago", "Australia/Lord_Howe"]),
    schedule=st.sampled_from(["30 1 * * *", "0 0 * * *", "15 * * * *", "15 2 * * sun"]),
    day=st.sampled_from(["2026-03-29", "2026-04-05", "2026-09-06", "2026-10-04", "2026-10-25"]),
    offset=st.integers(-90_000, 90_000),
)
def test_the_local_zone_agrees_with_the_same_zone_by_name(zone, name, schedule, day, offset):
    moment = datetime.fromisoformat(f"{day}T00:00Z").timestamp() + offset
    zone("Asia/Tokyo")
    by_name = parse_schedule(f"{schedule} {name}").next_after(moment, 0)
    zone(name)
    assert parse_schedule(schedule).next_after(moment, 0) == by_name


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


WORDS = ["every", "day", "at", "9", "7:30", "pm", "mon", "to", "sun", "and", "on", "noon", "utc"]


@given(
    st.text()
    | st.text("0123456789*/-,#lwh m.@", max_size=20)
    | st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join)
)
def test_any_text_is_a_schedule_or_a_clear_error(text):
    try:
        schedule = parse_schedule(text)
    except OpencliError:
        return
    assert schedule.describe()
    assert schedule.next_after(1e9, 0) > 1e9
