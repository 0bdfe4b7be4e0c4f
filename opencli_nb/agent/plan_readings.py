"""What `claude` has reported of a subscription's limits. All processes add to one file."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.files import append_lines, make_private_folder
from opencli_nb.stored import Versioned, refuse_newer

VERSION = 1
_NEWEST_BYTES = 100_000  # hundreds of readings
_NAMES = {"five_hour": "five-hour", "seven_day": "weekly"}


class Window(Struct, omit_defaults=True):
    used: float  # from 0 to 1
    resets_at: float | None = None
    is_near: bool = False  # by Claude's own judgement

    @property
    def is_current(self) -> bool:
        return self.resets_at is None or self.resets_at > time.time()


class Reading(Versioned, kw_only=True, omit_defaults=True):
    seen_at: float
    home: str  # Claude Code's config directory
    account: str  # a digest, which only tells one login or key from another
    model: str = ""  # the chosen one, as some limits are a single model's
    windows: dict[str, Window] = {}
    limit: str = ""  # the one that counts most now
    resets_at: float | None = None  # of that
    is_refused: bool = False
    is_overage: bool = False  # requests are paid for, beyond the plan

    @property
    def current_windows(self) -> dict[str, Window]:
        """Of a window that has started afresh since, nothing is known."""
        return {name: window for name, window in self.windows.items() if window.is_current}

    @property
    def is_in_overage(self) -> bool:
        return self.is_overage and (self.resets_at is None or self.resets_at > time.time())


def name_of(window: str) -> str:
    """For a sentence. One such as `seven_day_opus` is a single model's."""
    for known, name in _NAMES.items():
        if window.startswith(known):
            model = window.removeprefix(known).strip("_").replace("_", " ").title()
            return f"{name} {model}".strip()
    return window.replace("_", " ") or "usage"


def readings_path() -> Path:
    return places.state_home() / "limits.jsonl"


def keep(reading: Reading) -> None:
    make_private_folder(places.state_home())
    append_lines(readings_path(), msgspec.json.encode(reading) + b"\n")


def latest_reading(account: str | None = None) -> Reading | None:
    """That of this account, or else of whichever was last used with our config directory."""
    home = this_home()
    for reading in _decoded(reversed(_lines(_NEWEST_BYTES))):
        if reading.account == account if account else reading.home == home:
            return reading
    return None


def all_readings() -> list[Reading]:
    """The oldest first."""
    home = this_home()
    return [reading for reading in _decoded(_lines()) if reading.home == home]


def this_home() -> str:
    return os.fsencode(places.claude_home().resolve()).decode(errors="replace")


def _lines(newest_bytes: int | None = None) -> list[bytes]:
    with suppress(FileNotFoundError), readings_path().open("rb") as file:
        if newest_bytes:
            file.seek(max(0, file.seek(0, os.SEEK_END) - newest_bytes))
        return file.read().splitlines()
    return []


def _decoded(lines: Iterable[bytes]) -> Iterator[Reading]:
    for line in lines:
        try:
            refuse_newer(
                msgspec.json.decode(line, type=Versioned).version, VERSION, readings_path()
            )
            yield msgspec.json.decode(line, type=Reading)
        except (msgspec.DecodeError, UnicodeError):
            continue  # cut short by a crash, or by reading only the file's end
