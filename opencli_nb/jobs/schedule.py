"""When a duty is due: a cron line or an interval, in local time."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from cronsim import CronSim, CronSimError
from dateutil.tz import resolve_imaginary, tzlocal

from opencli_nb.errors import OpencliError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
LONGEST_INTERVAL = 366 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
_SPELLINGS = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit, f"{unit}s", unit[0])
} | {"min": MINUTE, "mins": MINUTE, "hr": HOUR, "hrs": HOUR, "sec": 1, "secs": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")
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

    def next_after(self, moment: float, start: float) -> float:
        # The second pass through an hour that the clocks repeat also yields the first pass's times.
        times = (time.timestamp() for time in CronSim(self.line, local_time(moment)))
        return next(time for time in times if time > moment)

    def describe(self) -> str:
        return CronSim(self.line, local_time(0)).explain()

    def __str__(self) -> str:
        return self.line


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
        return resolve_imaginary(wall_clock).timestamp()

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
    cron = Cron(_CRON_NAMES.get(text.removeprefix("@"), text))
    try:
        if len(cron.line.split()) != 5:
            raise CronSimError("A cron line has five fields")
        next(CronSim(cron.line, datetime.now(tzlocal())))
    except (CronSimError, StopIteration, ValueError) as error:
        raise OpencliError(
            f"{schedule!r:.80} is not a schedule. {str(error) or 'That day never comes'}. Give a "
            'cron line, such as "30 7 * * mon-fri", or an interval, such as "every 2 hours".'
        ) from None
    return cron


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
    return datetime.fromtimestamp(moment, tzlocal())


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
