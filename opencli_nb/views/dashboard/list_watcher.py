"""The threads that keep the list up to date while a page shows it."""

import atexit
import threading
import time
from collections.abc import Callable
from functools import partial

from msgspec import Struct, field

from opencli_nb.chat import registry
from opencli_nb.errors import OpencliError
from opencli_nb.logs import log
from opencli_nb.views.dashboard.list_reader import ListContents, ListReader
from opencli_nb.views.dashboard.protocol import DaySpending

_TICK = 0.4  # seconds between looks for killed processes
_GIVING_WAY = 0.2  # to the chat whose change it is, while that is all that shows
_SWEEP = 60.0  # between looks at every file, for what watching misses, such as another host's work
_BLIND_SWEEP = 1.0  # the same where files cannot be watched
_BATCH = 1500  # transcripts read between two updates of the page, at least
_WATCHED_ENDS = (".jsonl", ".json", ".toml")


class LatestReadings(Struct):
    """Each field is replaced whole, so that any thread may read it."""

    contents: ListContents = field(default_factory=ListContents)
    spending: list[DaySpending] = []
    failures: list[str] = []


class ListWatcher:
    """Keeps `latest` so, and calls `on_change`, from threads of its own, until stopped."""

    def __init__(
        self, reader: ListReader, latest: LatestReadings, on_change: Callable[[], None]
    ) -> None:
        self._reader = reader
        self._latest = latest
        self._on_change = on_change
        self._stopping = threading.Event()
        self._list_is_stale = threading.Event()
        self._totals_are_stale = threading.Event()
        self._changed_lock = threading.Lock()
        self._changed: set[str] | None = set()  # None: anything may have
        self._sweep_seconds = _SWEEP
        self._basis_of_totals: object = None
        self._failures: dict[object, str] = {}  # by job
        latest.failures = []
        self._unsubscribe = registry.changes.add(partial(self.refresh, {str(reader.chats_folder)}))
        self._file_thread = _thread(self._watch_files)
        _thread(self._keep_list).start()
        atexit.register(self._stop_and_wait)

    def refresh(self, paths: set[str] | None = None) -> None:
        """Have these paths, or else everything, looked at again soon."""
        with self._changed_lock:
            if paths is None:
                self._changed = None
            elif self._changed is not None:
                self._changed |= paths
        self._list_is_stale.set()

    def stop(self) -> None:
        self._unsubscribe()
        for event in (self._stopping, self._list_is_stale, self._totals_are_stale):
            event.set()

    def _stop_and_wait(self) -> None:
        # A thread that is still inside the watching library would crash Python as it exits.
        self.stop()
        if self._file_thread.is_alive():
            self._file_thread.join(2)

    def _keep_list(self) -> None:
        try:
            self._show(self._reader.read_first_screen())
        except Exception:
            self.refresh()  # which shows the same failure
        self._file_thread.start()
        self._list_is_stale.set()
        totals_thread = _thread(self._keep_totals)
        swept = time.monotonic()
        while not self._stopping.is_set():
            if self._list_is_stale.wait(_TICK) and not self._reader.is_in_sight:
                self._stopping.wait(_GIVING_WAY)
            if time.monotonic() - swept > self._sweep_seconds:
                swept = time.monotonic()
                self.refresh()
            is_stale = self._list_is_stale.is_set() or self._reader.changed_unseen()
            if is_stale and not self._stopping.is_set():
                spent = self._guarded(self._update_list)
                if totals_thread.ident is None and self._reader.is_in_sight:
                    totals_thread.start()  # it takes seconds on a large history, so it goes second
                # Busy agents write all the time. Leave most of the core to the user's cells.
                self._stopping.wait(min(max(0.03, 3 * spent), _TICK))
        atexit.unregister(self._stop_and_wait)

    def _update_list(self) -> None:
        with self._changed_lock:
            self._list_is_stale.clear()
            changed = self._changed
            self._changed = set()
        self._show(self._reader.read(changed, _BATCH))
        while self._latest.contents.loading and not self._stopping.is_set():
            # An update takes as long as the list is, so a long one gets them less often.
            batch = max(_BATCH, len(self._latest.contents.entries) // 2)
            self._show(self._reader.read((), batch))
        if not self._reader.is_in_sight:
            return
        basis = (self._reader.basis_of_totals(), time.localtime().tm_yday)
        # Subagents' files are not watched, so what they spend is picked up at each sweep.
        entries = self._latest.contents.entries.values()
        may_have_spent = changed is None and any(entry.status == "working" for entry in entries)
        if basis != self._basis_of_totals or may_have_spent:
            self._basis_of_totals = basis
            self._totals_are_stale.set()

    def _show(self, contents: ListContents) -> None:
        if not self._stopping.is_set():  # else a later watcher may have newer contents
            self._latest.contents = contents
            self._on_change()

    def _keep_totals(self) -> None:
        is_first = True  # which also reads the history, and so says nothing of the later ones
        while not self._stopping.is_set():
            self._totals_are_stale.clear()
            spent = self._guarded(self._update_totals)
            rest = 0.3 if is_first else min(max(0.3, 10 * spent), 10)
            is_first = False
            if not self._stopping.wait(rest):
                self._totals_are_stale.wait()

    def _update_totals(self) -> None:
        from opencli_nb.views.dashboard import history  # pandas is slow to import

        open_todos = history.open_todos()
        if open_todos != self._reader.open_todos:
            self._reader.open_todos = open_todos
            self.refresh(set())
        self._latest.spending = history.spending()
        self._on_change()

    def _watch_files(self) -> None:
        while not self._stopping.is_set():
            try:
                self._watch_until_folders_change()
            except (OSError, RuntimeError):  # out of watches, or a folder went as we began
                log.debug("Cannot watch for changes", exc_info=True)
                self._sweep_seconds = _BLIND_SWEEP
                self._stopping.wait(5)

    def _watch_until_folders_change(self) -> None:
        import watchfiles  # the first rows need not wait for it

        folders = self._reader.watched_folders()
        if not folders:
            self._stopping.wait(_TICK)
            return
        batches = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=40,
            debounce=120,
            rust_timeout=400,
            yield_on_timeout=True,
            stop_event=self._stopping,
            ignore_permission_denied=True,
        )
        for number, changes in enumerate(batches):
            paths = {path for _, path in changes if path.endswith(_WATCHED_ENDS)}
            if number == 0:  # catch up with what happened while nothing was watched
                self._sweep_seconds = _SWEEP
                self.refresh()
            elif paths:
                self.refresh(paths)
            if self._reader.watched_folders() != folders:
                self.refresh()
                return

    def _guarded(self, job: Callable[[], object]) -> float:
        """Run a job and return its CPU time. A failure shows until that job next succeeds."""
        started = time.thread_time()
        failure = ""
        try:
            job()
        except OpencliError as error:
            failure = str(error)
        except Exception as error:
            log.debug("The dashboard could not refresh", exc_info=True)
            failure = f"The dashboard could not refresh: {error}"
        if self._failures.get(job, "") != failure:
            self._failures[job] = failure
            self._latest.failures = [text for text in self._failures.copy().values() if text]
            self._on_change()
        return time.thread_time() - started


def _thread(job: Callable[[], None]) -> threading.Thread:
    return threading.Thread(target=job, name="opencli-nb dashboard", daemon=True)
