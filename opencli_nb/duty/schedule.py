"""When a duty is due: at times of day, as a cron line has them, or at an interval."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from opencli_nb.duty.local_zone import LOCAL, zone_name
from opencli_nb.duty.schedule_words import cron_line
from opencli_nb.errors import OpencliError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
LONGEST_INTERVAL = 366 * DAY
LONGEST_SCHEDULE = 1000  # characters
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit, f"{unit}s", unit[0])
} | {"min": MINUTE, "mins": MINUTE, "hr": HOUR, "hrs": HOUR, "sec": 1, "secs": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")
_ZONE_AT_THE_END = re.compile(r",? (?:in )?\(?(utc|gmt|[a-z]{2,}/[a-z][\w/+-]*)\)?$")
_CRON_NAMES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Cron:
    line: str
    zone: str = ""  # without one, it follows the machine's

    @property
    def tzinfo(self) -> tzinfo:
        return ZoneInfo(self.zone) if self.zone else LOCAL

    def next_after(self, moment: float, start: float) -> float:
        after = datetime.fromtimestamp(moment, self.tzinfo)
        # The second pass through an hour that the clocks repeat also yields the first pass's times.
        times = (time.timestamp() for time in CronSim(self.line, after))
        return next(time for time in times if time > moment)

    def describe(self) -> str:
        return f"{CronSim(self.line, local_time(0)).explain()} ({self.zone or zone_name()})"

    def __str__(self) -> str:
        return f"{self.line} {self.zone}".strip()


@dataclass(frozen=True)
class Interval:
    seconds: int

    def next_after(self, moment: float, start: float) -> float:
        """Counted from `start`, so late runs do not push back the ones after them."""
        count = max(1, int((moment - start) // self.seconds))
        while (due := self._nth(count, start)) <= moment:
            count += 1
        return due

    def _nth(self, count: int, start: float) -> float:
        if self.seconds % DAY:
            return start + count * self.seconds
        # Whole days keep their time of day when the clocks change.
        wall_clock = local_time(start) + timedelta(seconds=count * self.seconds)
        return wall_clock.timestamp()

    def describe(self) -> str:
        return str(self).capitalize()

    def __str__(self) -> str:
        return f"every {duration_text(self.seconds).removeprefix('1 ')}"


def parse_schedule(schedule: str | timedelta) -> Cron | Interval:
    if isinstance(schedule, timedelta):
        return _interval(schedule.total_seconds())
    return _parse(str(schedule))


@functools.lru_cache(maxsize=1024)  # a scheduler asks every few seconds
def _parse(schedule: str) -> Cron | Interval:
    text = " ".join(schedule.lower().split())
    if seconds := _seconds_in(text.removeprefix("every ")):
        return _interval(seconds)
    try:
        return _cron(text)
    except (CronSimError, StopIteration, ValueError) as error:
        raise OpencliError(
            f"{schedule!r:.80} is not a schedule. {str(error) or 'That day never comes'}. Give "
            'days and a time, such as "weekdays at 7:30", an interval, such as "every 2 hours", or '
            'a cron line, such as "30 7 * * mon-fri".'
        ) from None


def _cron(text: str) -> Cron:
    if len(text) > LONGEST_SCHEDULE:
        raise ValueError(f"It has over {LONGEST_SCHEDULE:,} characters")
    zone = ""
    if named := _ZONE_AT_THE_END.search(text):
        zone = _zone_called(named[1])
        text = text[: named.start()]
        if _seconds_in(text.removeprefix("every ")):
            raise ValueError("An interval has no time zone")
    line = _CRON_NAMES.get(text.removeprefix("@")) or cron_line(text) or text
    if len(line.split()) != 5 or line[0].isalpha():
        raise ValueError("Those words are not understood, and a cron line has five fields")
    cron = Cron(line, zone)
    next(CronSim(line, datetime.now(cron.tzinfo)))
    return cron


def _zone_called(lower_case: str) -> str:
    for name in available_timezones():
        if name.lower() == lower_case:
            return name
    raise ValueError(f"No time zone is called {lower_case}; they are named like Europe/Dublin")


def parse_duration(duration: str | float | timedelta) -> float:
    """Seconds, from seconds, a timedelta or words such as "1h 30m"."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, int | float):
        return duration
    if seconds := _seconds_in(str(duration).strip().lower()):
        return seconds
    raise OpencliError(f'{duration!r:.80} is not a length of time. Write it like "20 minutes".')


def duration_text(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    count = seconds / _UNITS[unit]
    return f"{count:.10g} {unit}{'' if count == 1 else 's'}"


def local_time(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, LOCAL)


def _interval(seconds: float) -> Interval:
    if not MINUTE <= seconds <= LONGEST_INTERVAL:
        raise OpencliError("A duty's interval must be between a minute and a year.")
    return Interval(round(seconds))


def _seconds_in(text: str) -> float | None:
    amounts = _AMOUNT.findall(text[:100])
    if _AMOUNT.sub("", text[:100]) or any(unit not in _SPELLINGS for _, unit in amounts):
        return None
    # "hour" alone is one hour, but "second week" is not a week and a second.
    if len(text) > 100 or (len(amounts) > 1 and not all(count for count, _ in amounts)):
        return None
    return sum(float(count or 1) * _SPELLINGS[unit] for count, unit in amounts)
