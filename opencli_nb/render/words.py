"""Numbers and times as people read them."""

import re
from datetime import datetime

# Near the top of every export, so that one can be told from a person's own file.
EXPORT_MARK = "opencli-nb export"
_CLAUDE = re.compile(
    r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d\d?))?(?:-\d{8})?(?:\[\w+\])?"
)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_number(number: int) -> str:
    if number >= 999_950:
        return f"{number / 1e6:.1f}".removesuffix(".0") + "M"
    if number >= 1000:
        return f"{number / 1e3:.1f}".removesuffix(".0") + "k"
    return str(number)


def size(count: int) -> str:
    """Of so many bytes."""
    for unit, whole in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= whole:
            return f"{count / whole:.1f} {unit}"
    return f"{count} B"


def dollars(amount: float) -> str:
    if 0 < amount < 0.001:
        return "<$0.001"
    return f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def date(timestamp: float) -> str:
    """The local day. Recordings are untrusted, so the time may be no time at all."""
    try:
        moment = datetime.fromtimestamp(timestamp).astimezone()
    except (OverflowError, OSError, ValueError):
        return "an unknown date"
    return f"{moment.day} {moment:%b %Y}"


def model_name(model: str) -> str:
    """Opus 5.6 for claude-opus-5-6, and Opus for its alias. Other names stay as they are."""
    if found := _CLAUDE.fullmatch(model):
        version = ".".join(filter(None, [found["major"], found["minor"]]))
        return f"{found['family'].capitalize()} {version}"
    return model.capitalize() if model.isalpha() else model
