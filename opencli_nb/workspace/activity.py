"""What each chat's tools are doing, shared between kernels so that none claims another's work."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct, field

from opencli_nb import places
from opencli_nb.files import append_lines, make_private_folder

_RELEVANT_FOR = 3600  # seconds
_WORD = re.compile(r"[\w.+@-]+")


class Call(Struct, kw_only=True):
    """One tool call that may write. An edit tool has a `path`; any other may write anywhere."""

    id: str
    folder: str
    path: str | None = None  # absolute
    text: str = ""
    start: float = field(default_factory=time.time)
    end: float | None = None
    pid: int = field(default_factory=os.getpid)

    def ran_during(self, start: float, end: float) -> bool:
        return self.start <= end and (self.end is None or self.end >= start)

    def names(self, path: Path) -> bool:
        if self.path:
            return self.path == str(path)
        if path.name not in self.text:
            return False
        return not _WORD.fullmatch(path.name) or path.name in _WORD.findall(self.text)


class Activity:
    """One chat's log of calls. It is a hint: losing it loses no change."""

    def __init__(self, chat_id: str) -> None:
        self._path = places.cache_home() / "activity" / f"{chat_id}.jsonl"

    def publish(self, call: Call) -> None:
        with suppress(OSError, UnicodeError):
            make_private_folder(self._path.parent)
            append_lines(self._path, msgspec.json.encode(call) + b"\n")

    def others(self, since: float) -> list[Call]:
        """Other chats' calls that have run at some time from `since` on."""
        calls: dict[str, Call] = {}
        for path in self._recent_logs():
            with suppress(OSError, msgspec.DecodeError):
                lines = path.read_bytes().rpartition(b"\n")[0] if path != self._path else b""
                calls |= {call.id: call for call in msgspec.json.Decoder(Call).decode_lines(lines)}
        return [
            call
            for call in calls.values()
            if (call.end >= since if call.end is not None else psutil.pid_exists(call.pid))
        ]

    def _recent_logs(self) -> list[Path]:
        recent = []
        for path in self._path.parent.glob("*.jsonl"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime < _RELEVANT_FOR:
                    recent.append(path)
                else:
                    path.unlink()
        return recent
