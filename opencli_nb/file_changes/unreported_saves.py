"""Files that an editor may have saved without telling us."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from jupyter_core.paths import jupyter_runtime_dir

from opencli_nb.conversation.doubts import Doubt
from opencli_nb.file_changes.activity import Presence
from opencli_nb.file_changes.announcements import name_of
from opencli_nb.file_changes.versions import on_disk


class UnreportedSaves:
    """A Jupyter server reports its saves only if this package is installed beside it."""

    def __init__(self, folder: Path, notebook: Path | None, present: list[Presence]) -> None:
        self._folder, self._notebook = folder, notebook
        self._reporting = [presence for presence in present if presence.role == "jupyter"]

    def doubt(self, path: str) -> Doubt:
        file = self._folder / on_disk(path)
        if file == self._notebook:
            is_reported = any(server.covers(name_of(file)) for server in self._reporting)
            return "" if is_reported else "editor"
        return "editor" if self._a_silent_server_runs and _was_opened(file) else ""

    @cached_property
    def _a_silent_server_runs(self) -> bool:
        reporting = {server.pid for server in self._reporting}
        for record in Path(jupyter_runtime_dir()).glob("jpserver-*.json"):
            with suppress(ValueError, OSError, psutil.Error):  # it has ended
                server = psutil.Process(int(record.stem.removeprefix("jpserver-")))
                wrote_the_record = server.create_time() < record.stat().st_mtime + 2
                if wrote_the_record and server.pid not in reporting:
                    return True
        return False


def _was_opened(file: Path) -> bool:
    """JupyterLab makes a checkpoint of each file that it opens."""
    return (file.parent / ".ipynb_checkpoints" / f"{file.stem}-checkpoint{file.suffix}").exists()
