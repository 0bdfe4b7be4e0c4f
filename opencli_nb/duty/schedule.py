"""When a duty is due: at times of day, as a cron line has them, or at an interval."""

import functools
import os
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from opencli_nb.durations import DAY, MINUTE, duration_text, seconds_in
from opencli_nb.duty.schedule_words import cron_line
from opencli_nb.errors import OpencliError

LONGEST_INTERVAL = 366 * DAY
LONGEST_SCHEDULE = 1000  # characters
_ZONE_AT_THE_END = re.compile(r",? (?:in )?\(?(utc|gmt|[a-z]{2,}/[a-z][\w/+-]*)\)?$")
_CRON_NAMES = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
    "yearly": "0 0 1 1 *",
}


class LocalZone(tzinfo):
    """Asks the system about each moment.

    dateutil's `tzlocal` assumes that summer time is the exception, which in Ireland it is not, and
    `zoneinfo` needs a name, which a `TZ` such as `CET-1CEST` does not have.
    """

    def utcoffset(self, dt: datetime | None) -> timedelta | None:
        if dt is None:
            return None
        as_if_utc = dt.replace(tzinfo=UTC, microsecond=0).timestamp()
        return timedelta(seconds=as_if_utc - _timestamp(dt))

    def dst(self, dt: datetime | None) -> None:
        return None

    def tzname(self, dt: datetime | None) -> str | None:
        if dt is None:
            return zone_name()
        return time.localtime(_timestamp(dt)).tm_zone

    def fromutc(self, dt: datetime) -> datetime:
        moment = dt.replace(tzinfo=UTC).timestamp()
        return datetime.fromtimestamp(moment).replace(tzinfo=self)  # noqa: DTZ006


LOCAL = LocalZone()


def zone_name() -> str:
    """Such as "Europe/Dublin". Where the system has no such name, its abbreviation."""
    chosen = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not chosen.startswith("/"):
        return chosen.removeprefix("Etc/") or "UTC"
    _, in_database, name = os.path.realpath(chosen).partition("zoneinfo/")
    return name.removeprefix("Etc/") if in_database else time.localtime().tm_zone


def _timestamp(dt: datetime) -> float:
    """A naive time is local to Python, which honours `fold` in an hour that the clocks repeat."""
    return dt.replace(tzinfo=None, microsecond=0).timestamp()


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
        while self._nth(count, start) <= moment:
            count += 1
        return self._nth(count, start)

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
    if seconds := seconds_in(text.removeprefix("every ")):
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
        if seconds_in(text.removeprefix("every ")):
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


def local_time(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, LOCAL)


def _interval(seconds: float) -> Interval:
    if not MINUTE <= seconds <= LONGEST_INTERVAL:
        raise OpencliError("A duty's interval must be between a minute and a year.")
    return Interval(round(seconds))
