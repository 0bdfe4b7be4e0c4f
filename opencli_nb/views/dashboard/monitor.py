"""The threads that keep a board up to date while a page shows it."""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from opencli_nb.chat import registry
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError
from opencli_nb.views.dashboard.board import Board, Sheet

_log = logging.getLogger(__name__)

_TICK = 0.4  # seconds between looks for killed processes
_SWEEP = 60.0  # between looks at every file, for what watching misses, such as another host's work
_BLIND_SWEEP = 1.0  # the same where files cannot be watched
_BATCH = 1500  # transcripts read between two updates of the page
_WATCHED_ENDS = (".jsonl", ".json", ".toml")


class Monitor:
    """Calls `on_sheet` and `on_facts` from threads of its own, until stopped."""

    def __init__(
        self, board: Board, on_sheet: Callable[[Sheet], None], on_facts: Callable[[Json], None]
    ) -> None:
        self._board, self._on_sheet, self._on_facts = board, on_sheet, on_facts
        self._stopping = threading.Event()
        self._list_is_stale, self._figures_are_stale = threading.Event(), threading.Event()
        self._noting = threading.Lock()
        self._changed: set[str] | None = None  # None: anything may have
        self._sweep_seconds = _SWEEP
        self._figures_basis: object = None
        self._failures: dict[object, str] = {}
        self._unsubscribe = registry.changes.add(self._list_is_stale.set)
        self._watcher = _thread(self._watch_files)
        _thread(self._keep_list).start()
        atexit.register(self._stop_and_wait)

    def refresh(self, paths: set[str] | None = None) -> None:
        """Have these paths, or else everything, looked at again soon."""
        with self._noting:
            both_known = paths is not None and self._changed is not None
            self._changed = {*(self._changed or ()), *(paths or ())} if both_known else None
        self._list_is_stale.set()

    def stop(self) -> None:
        self._unsubscribe()
        for event in (self._stopping, self._list_is_stale, self._figures_are_stale):
            event.set()

    def _stop_and_wait(self) -> None:
        # A thread that is still inside the watching library would crash Python as it exits.
        self.stop()
        if self._watcher.is_alive():
            self._watcher.join(2)

    def _keep_list(self) -> None:
        self._on_facts({"failures": []})
        with suppress(Exception):  # the full sheet comes next, and would show the same failure
            self._on_sheet(self._board.first_sheet())
        self._watcher.start()
        self._list_is_stale.set()
        figures = _thread(self._keep_figures)
        swept = time.monotonic()
        while not self._stopping.is_set():
            stale = self._list_is_stale.wait(_TICK)
            if time.monotonic() - swept > self._sweep_seconds:
                swept, stale = time.monotonic(), True
                self.refresh()
            if (stale or self._board.changed_unseen()) and not self._stopping.is_set():
                spent = self._guarded(self._update_list)
                if figures.ident is None:
                    figures.start()  # it takes seconds on a large history, so the list goes first
                # Busy agents write all the time. Leave most of the core to the user's cells.
                self._stopping.wait(min(max(0.03, 3 * spent), _TICK))
        atexit.unregister(self._stop_and_wait)

    def _update_list(self) -> None:
        with self._noting:
            self._list_is_stale.clear()
            changed, self._changed = self._changed, set()
        sheet = self._board.sheet(changed, _BATCH)
        self._on_sheet(sheet)
        while sheet.facts["loading"] and not self._stopping.is_set():
            self._on_sheet(sheet := self._board.sheet((), _BATCH))
        basis = (self._board.figures_basis(), time.localtime().tm_yday)
        # Subagents' files are not watched, so what they spend is picked up at each sweep.
        working = changed is None and any(e.status == "working" for e in sheet.entries.values())
        if basis != self._figures_basis or working:
            self._figures_basis = basis
            self._figures_are_stale.set()

    def _keep_figures(self) -> None:
        rest = 0.0
        while not self._stopping.is_set():
            self._figures_are_stale.clear()
            spent = self._guarded(self._update_figures)
            rest = min(max(0.3, 10 * spent), 10) if rest else 0.3  # the first also read history
            if not self._stopping.wait(rest):
                self._figures_are_stale.wait()

    def _update_figures(self) -> None:
        from opencli_nb.views.dashboard import figures

        todos = figures.open_todos()
        if todos != self._board.open_todos:
            self._board.open_todos = todos
            self.refresh(set())
        self._on_facts({"spending": figures.spending()})

    def _watch_files(self) -> None:
        while not self._stopping.is_set():
            try:
                self._watch_until_folders_change()
            except (OSError, RuntimeError):  # out of watches, or a folder went as we began
                _log.debug("Cannot watch for changes", exc_info=True)
                self._sweep_seconds = _BLIND_SWEEP
                self._stopping.wait(5)

    def _watch_until_folders_change(self) -> None:
        from watchfiles import watch

        folders = self._board.watched_folders()
        if not folders:
            self._stopping.wait(_TICK)
            return
        began = False
        for changes in watch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=40,
            debounce=120,
            rust_timeout=400,
            yield_on_timeout=True,
            stop_event=self._stopping,
            ignore_permission_denied=True,
        ):
            if not began:  # catch up with what happened while nothing was watched
                began, self._sweep_seconds = True, _SWEEP
                self.refresh()
            elif paths := {path for _, path in changes if path.endswith(_WATCHED_ENDS)}:
                self.refresh(paths)
            if self._board.watched_folders() != folders:
                self.refresh()
                return

    def _guarded(self, job: Callable[[], object]) -> float:
        """Run a job and return its CPU time. A failure shows until that job next succeeds."""
        started, failure = time.thread_time(), ""
        try:
            job()
        except OpencliError as error:
            failure = str(error)
        except Exception as error:
            _log.debug("The dashboard could not refresh", exc_info=True)
            failure = f"The dashboard could not refresh: {error}"
        if self._failures.get(job, "") != failure:
            self._failures[job] = failure
            self._on_facts({"failures": list(filter(None, list(self._failures.values())))})
        return time.thread_time() - started


def _thread(job: Callable[[], None]) -> threading.Thread:
    return threading.Thread(target=job, name="opencli-nb dashboard", daemon=True)
