"""Lengths of time, as people write and read them. All numbers are seconds."""

import re
from datetime import timedelta

from opencli_nb.errors import OpencliError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}
SECONDS_BY_UNIT = {
    spelling: seconds
    for unit, seconds in _UNITS.items()
    for spelling in (unit, f"{unit}s", unit[0])
} | {"min": MINUTE, "mins": MINUTE, "hr": HOUR, "hrs": HOUR, "sec": 1, "secs": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")
_LONGEST_TEXT = 100  # characters


def parse_duration(duration: str | float | timedelta) -> float:
    """From seconds, a timedelta or words such as "1h 30m"."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, int | float):
        return duration
    if seconds := seconds_in(str(duration).strip().lower()):
        return seconds
    raise OpencliError(f'{duration!r:.80} is not a length of time. Write it like "20 minutes".')


def seconds_in(text: str) -> float | None:
    """None if the text, in lower case, is anything but a length of time."""
    if len(text) > _LONGEST_TEXT or _AMOUNT.sub("", text):
        return None
    amounts = _AMOUNT.findall(text)
    if any(unit not in SECONDS_BY_UNIT for _, unit in amounts):
        return None
    # "hour" alone is one hour, but "second week" is not a week and a second.
    if len(amounts) > 1 and not all(count for count, _ in amounts):
        return None
    return sum(float(count or 1) * SECONDS_BY_UNIT[unit] for count, unit in amounts)


def duration_text(seconds: float) -> str:
    """Exactly, for a limit or an interval: "90 minutes"."""
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "second")
    count = seconds / _UNITS[unit]
    return f"{count:.10g} {unit}{'' if count == 1 else 's'}"


def clock_text(seconds: int) -> str:
    """For a clock that ticks: "2 min 5 s"."""
    minutes, rest = divmod(seconds, MINUTE)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def elapsed_text(seconds: float) -> str:
    """How long something took: "0.4 s", "2 min 5 s" or "1 h 15 min"."""
    if seconds < 10:
        return f"{seconds:.1f} s"
    hours, rest = divmod(round(seconds), HOUR)
    return f"{hours} h {rest // MINUTE} min" if hours else clock_text(rest)


def age_text(seconds: float) -> str:
    if seconds < MINUTE:
        return "just now"
    if seconds < HOUR:
        return f"{seconds // MINUTE:.0f} min ago"
    if seconds < 2 * DAY:
        return f"{seconds // HOUR:.0f} h ago"
    return f"{seconds // DAY:.0f} days ago"
