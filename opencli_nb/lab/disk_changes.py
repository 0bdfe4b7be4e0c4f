"""Noticing that an open document's file has changed while a chat was at work."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from opencli_nb.saved.chats import chats_folder
from opencli_nb.saved.claims import all_claims, claims_folder
from opencli_nb.transcripts.paths import Signature, signature

_SECONDS_AFTER_WORK = 5  # in which a page may still be saving what an agent did


class DiskChanges:
    def __init__(self) -> None:
        self._known: dict[Path, Signature] = {}

    def by_agents(self, paths: Collection[Path]) -> list[Path]:
        """Those that have changed since the last call, if a chat may have done it. It blocks.

        Other changes are left to Jupyter, or an editor would reload a growing log for ever.
        """
        before = self._known
        self._known = {}
        for path in paths:
            with suppress(OSError):  # Jupyter says so itself, at the next save
                self._known[path] = signature(path.stat())
        changed = [path for path, now in self._known.items() if before.get(path, now) != now]
        return changed if changed and _chats_are_active() else []


def _chats_are_active() -> bool:
    """A turn's end and a revert both save the chat, and claims come and go."""
    claims = all_claims().values()
    if any(claim.status in ("working", "approval") for claim in claims):
        return True
    traces = [claims_folder(), *(chats_folder() / f"{claim.chat_id}.jsonl" for claim in claims)]
    for trace in traces:
        with suppress(OSError):
            if time.time() - trace.stat().st_mtime < _SECONDS_AFTER_WORK:
                return True
    return False
