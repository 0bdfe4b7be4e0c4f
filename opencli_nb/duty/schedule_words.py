"""Schedules in words, such as "weekdays at 7:30", as cron lines."""

import re

_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAY_NAMES = {
    spelling: day[:3] for day in _WEEK for spelling in (day, f"{day}s", day[:3], day[:4])
} | {"weds": "wed", "thurs": "thu"}
_DAY_SETS = {
    **dict.fromkeys(("day", "daily", "everyday"), "*"),
    **dict.fromkeys(("weekday", "weekdays", "workday", "workdays"), "mon-fri"),
    **dict.fromkeys(("weekend", "weekends"), "sat,sun"),
}
_NAMED_TIMES = {"noon": "12:00", "midday": "12:00", "midnight": "0:00"}

_TIME = rf"(?:\d{{1,2}}(?:[:.]\d\d)?(?: ?[ap]m| o'clock)?|{'|'.join(_NAMED_TIMES)})"
_AND = r"(?:,? and |, ?| & )"
_TIMES = rf"{_TIME}(?:{_AND}{_TIME})*"
_TIMES_LAST = re.compile(rf"(?P<days>.+?),? (?:at )?(?P<times>{_TIMES})")
_TIMES_FIRST = re.compile(rf"(?:at )?(?P<times>{_TIMES}),? (?P<days>.+)")
_TIMES_ALONE = re.compile(rf"at (?P<times>{_TIMES})(?P<days>)")
_CLOCK = re.compile(r"(\d+)(?:[:.](\d\d))?(?: ?([ap])m)?")
_MORNING_OR_NOT = re.compile(r"(?:[1-9]|1[0-2])(?:[:.]\d\d)?(?: o'clock)?")
_NTH = r"(?:(\d{1,2})(?:st|nd|rd|th)|(first|last))(?: day)?"
_MONTH_FIRST = re.compile(rf"month(?:ly)? on the {_NTH}")
_MONTH_LAST = re.compile(rf"(?:the )?{_NTH} of (?:every|each|the) month")
_SHORTEST_MONTH = 28
_DOTTED_AM_OR_PM = re.compile(r"([ap])\.m\.?")
_LEAD_IN = re.compile(r"^(?:(?:every|each|on) )?(?:week(?:ly)? on )?")
_THROUGH = re.compile(r" ?[-–] ?| to | through ")


def cron_line(words: str) -> str | None:
    """None if the words, in lower case and singly spaced, are not of this kind.

    Raises `ValueError` for a time that cannot be kept. Days without a time start at midnight.
    """
    words = _DOTTED_AM_OR_PM.sub(r"\1m", words)
    if days := _days(words):
        return f"0 0 {days}"
    for form in (_TIMES_ALONE, _TIMES_LAST, _TIMES_FIRST):
        match = form.fullmatch(words)
        days = _days(match["days"] or "day") if match else None
        if match and days:
            return f"{_times(match['times'])} {days}"
    return None


def _days(words: str) -> str | None:
    """The last three fields of a cron line."""
    words = _LEAD_IN.sub("", words)
    if words in _DAY_SETS:
        return f"* * {_DAY_SETS[words]}"
    if words in ("month", "monthly"):
        return "1 * *"
    if match := _MONTH_FIRST.fullmatch(words) or _MONTH_LAST.fullmatch(words):
        if match[1] and int(match[1]) > _SHORTEST_MONTH:
            raise ValueError(f'Not every month has a day {match[1]}; say "the last day" instead')
        day = match[1] or {"first": "1", "last": "l"}[match[2]]
        return f"{day} * *"
    chosen = []
    for part in re.split(_AND, words):
        ends = _THROUGH.split(part)
        if len(ends) > 2 or not all(end in _DAY_NAMES for end in ends):
            return None
        chosen.append(_span(_DAY_NAMES[ends[0]], _DAY_NAMES[ends[-1]]))
    return f"* * {','.join(chosen)}"


def _span(first: str, last: str) -> str:
    """Cron's week runs from Sunday to Saturday, and its ranges cannot wrap around."""
    week = [day[:3] for day in _WEEK]
    start = week.index(first)
    end = week.index(last)
    if start < end:
        return f"{first}-{last}"
    if start == end:
        return first
    return ",".join(week[start:] + week[: end + 1])


def _times(words: str) -> str:
    """The first two fields of a cron line."""
    parts = re.split(_AND, words)
    has_am_or_pm = any(part.endswith(("am", "pm")) for part in parts)
    if has_am_or_pm and any(_MORNING_OR_NOT.fullmatch(part) for part in parts):
        raise ValueError("Give each time its am or pm")
    times = [_clock(part) for part in parts]
    minutes = {minute for _, minute in times}
    if len(minutes) > 1:
        raise ValueError("The times of one duty must be equally many minutes past the hour")
    hours = sorted({hour for hour, _ in times})
    return f"{minutes.pop()} {','.join(map(str, hours))}"


def _clock(words: str) -> tuple[int, int]:
    match = _CLOCK.match(_NAMED_TIMES.get(words, words))
    assert match
    hour = int(match[1])
    minute = int(match[2] or 0)
    hours = range(1, 13) if match[3] else range(24)
    if hour not in hours or minute > 59:
        raise ValueError(f"{words} is not a time of day")
    if match[3]:
        hour %= 12
    if match[3] == "p":
        hour += 12
    return hour, minute
