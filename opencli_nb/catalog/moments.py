"""Times as people write them. What could mean two things is refused, never guessed."""

import re
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd

from opencli_nb.durations import SECONDS_BY_UNIT
from opencli_nb.errors import OpencliError

When = str | date | timedelta | np.datetime64 | None

_LONGEST_SPAN = timedelta(days=36_500)  # further back, pandas overflows
_SPAN = re.compile(r"(\d+(?:\.\d+)?) *([a-z]+)(?: ago)?")
_MONTHS = {"mo": 1, "month": 1, "months": 1, "y": 12, "year": 12, "years": 12}
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d))?(?::(\d\d))? ?([ap]m)?")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/., ]+(\d\d?)[-/., ]+(\d{4})(?!\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ](\d\d?)[-/. ]\d")
_WAYS = 'Give one like "2026-03-01", "today" or "7d".'


class _Unclear(ValueError):
    """Its message says why, and what to write in its place."""


def moment(value: When, name: str, *, local: bool = False) -> pd.Timestamp:
    """A date or time, or a span, meaning that long ago. `name` is the argument's, for errors.

    A date without a zone is in UTC unless `local`. "Today" is always the user's own.
    """
    try:
        found = _read(value)
        if found.tzinfo:
            return found
        return _on_local_clock(found.to_pydatetime(warn=False)) if local else found.tz_localize(UTC)
    except _Unclear as error:
        raise OpencliError(f"{name}={value!r} {error}") from None
    except (ValueError, OverflowError):
        raise OpencliError(f"{name}={value!r} is not a time. {_WAYS}") from None


def _read(value: When) -> pd.Timestamp:
    if isinstance(value, str):
        text = " ".join(value.split())
        return _span_ago(text) or _near_today(text.lower()) or _written_date(text)
    if isinstance(value, timedelta):
        return pd.Timestamp.now(UTC) - min(abs(value), _LONGEST_SPAN)
    if isinstance(value, date | np.datetime64) and pd.notna(value):
        return pd.Timestamp(value)
    raise ValueError(value)


def _span_ago(text: str) -> pd.Timestamp | None:
    if not (span := _SPAN.fullmatch(text.lower())):
        return None
    number, unit = span.groups()
    now = pd.Timestamp.now(UTC)
    if unit == "m" and "M" in text:
        raise _Unclear(f'could be months or minutes. Write "{number}mo" or "{number}min".')
    if unit in SECONDS_BY_UNIT:
        seconds = min(float(number) * SECONDS_BY_UNIT[unit], _LONGEST_SPAN.total_seconds())
        return now - timedelta(seconds=seconds)
    if unit in _MONTHS:
        months = min(float(number) * _MONTHS[unit], 1200.0)
        if not months.is_integer():
            raise _Unclear('is not a whole number of months. Give days, as in "45d".')
        return now - pd.DateOffset(months=int(months))
    return None


def _near_today(text: str) -> pd.Timestamp | None:
    """For "now", "yesterday", "9:30" and "yesterday 6pm"."""
    if text == "now":
        return pd.Timestamp.now(UTC)
    word, _, clock = text.partition(" ")
    if word not in _DAYS_AHEAD:
        word = "today"
        clock = text
    elif not clock:
        clock = "0:00"
    if (time_of_day := _time_of_day(clock)) is None:
        return None
    day = datetime.now().astimezone().date() + timedelta(days=_DAYS_AHEAD[word])
    return _on_local_clock(datetime.combine(day, time_of_day))


def _time_of_day(text: str) -> time | None:
    clock = _CLOCK.fullmatch(text)
    if not clock or text.isdigit():
        return None
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if clock[4] and hour <= 12:
        hour = hour % 12 + (12 if clock[4] == "pm" else 0)
    return time(hour, minute, second)


def _written_date(text: str) -> pd.Timestamp:
    """pandas reads many forms, but it fills in a missing year and tries both orders of a date."""
    if numbers := _YEAR_LAST.search(text):
        first, second, year = map(int, numbers.groups())
        if first != second and 1 <= min(first, second) <= max(first, second) <= 12:
            one = date(year, first, second)
            other = date(year, second, first)
            raise _Unclear(f'could be two days. Write "{one}" or "{other}".')
    # To pandas, "UTC+2" is two hours behind UTC.
    found = pd.Timestamp(re.sub(r"(?i) ?(?:UTC|GMT)(?=[+-]\d)", " ", text))
    if pd.isna(found):
        raise ValueError(text)
    if f"{found.year:04}" not in text:
        raise _Unclear(f"does not say which year, in four digits. {_WAYS}")
    in_order = _YEAR_FIRST.match(text)
    if in_order and int(in_order[2]) != found.month:
        raise ValueError(text)
    return found


def _on_local_clock(naive: datetime) -> pd.Timestamp:
    return pd.Timestamp(naive.astimezone(UTC))
