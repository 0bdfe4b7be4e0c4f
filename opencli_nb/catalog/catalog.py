"""Every transcript as pandas tables."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
import pyarrow as pa

from opencli_nb import places
from opencli_nb.catalog import joined_tables
from opencli_nb.catalog.columns import TEXT, to_frame
from opencli_nb.catalog.filters import Filter, Folders, Ids, as_texts
from opencli_nb.catalog.moments import When
from opencli_nb.catalog.sources import Sources, sources_for
from opencli_nb.catalog.tables import Tables
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Conversation, Step
from opencli_nb.conversation.pricing import OwnPrices, own_rates
from opencli_nb.errors import OpencliError, frames_to_caller
from opencli_nb.masking.shown_tables import shown_table
from opencli_nb.masking.shown_text import masked_in_cells
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.transcripts.locate import archived_homes, find_transcript
from opencli_nb.transcripts.paths import SUFFIX
from opencli_nb.transcripts.prices import Prices

if TYPE_CHECKING:
    from opencli_nb.catalog.archive import Archived

T = TypeVar("T")


class CatalogWarning(UserWarning):
    """Something is missing from a table: a damaged line, or a price."""


class Catalog:
    """The transcripts in one or more of Claude Code's config directories; by default your own.

    Every call reflects what is on disk at that moment and returns a frame of your own. Tables
    take `since` and `until` (a time, or a span such as "7d"), `project` (a folder or its name)
    and `session_id` (a unique prefix is enough); the last two also take lists.

    `prices` adds to or replaces list prices: `{"my-model": {"input": 3, "output": 15}}`, in
    dollars per million tokens. `quiet` turns off the progress bar and the warnings.
    """

    def __init__(
        self, paths: Folders = None, *, prices: OwnPrices | None = None, quiet: bool = False
    ) -> None:
        self._paths = None if paths is None else _config_directories(paths)
        self._prices, self._quiet = dict(prices or {}), quiet
        own_rates(self._prices)

    _repr_pretty_ = masked_in_cells

    def __repr__(self) -> str:
        return f"Catalog({[str(path) for path in self.paths]})"

    @property
    def paths(self) -> tuple[Path, ...]:
        return self._paths or (places.claude_home().resolve(),)

    def sessions(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> pd.DataFrame:
        """One row for each conversation, the latest first. Totals cover the whole conversation."""
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: joined_tables.sessions_table(tables, only, self.paths))

    def messages(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> pd.DataFrame:
        """One row for each prompt, answer, thought, summary and notice."""
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: tables.messages(only))

    def tool_calls(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
        full: bool = False,
    ) -> pd.DataFrame:
        """One row for each call. `full` adds `input` (a dict) and `output`."""
        only = Filter(since, until, project, session_id)

        def with_payloads(tables: Tables) -> pd.DataFrame:
            from opencli_nb.catalog.payloads import read_calls

            steps = read_calls(tables, tables.call_rows(only))
            outputs = pa.array([step.output for step in steps], TEXT)
            frame = to_frame(tables.tool_calls(only).append_column("output", outputs))
            inputs = pd.Series([step.input for step in steps], dtype=object)
            frame.insert(len(frame.columns) - 1, "input", inputs)
            return shown_table(frame)

        return self._query(with_payloads) if full else self._frame(lambda t: t.tool_calls(only))

    def changes(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
        diff: bool = False,
    ) -> pd.DataFrame:
        """One row for each change to a file. `diff` adds a column of that name."""
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: joined_tables.changes_table(tables, only, diff=diff))

    def usage(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> pd.DataFrame:
        """One row for each response of a model, and for spend that only the totals show."""
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: tables.usage(only), whole=False)

    def todos(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> pd.DataFrame:
        """One row for each item of each conversation's list, as it stands."""
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: joined_tables.todos_table(tables, only))

    def problems(
        self,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> pd.DataFrame:
        """One row for each line or file that could not be read."""
        only = Filter(since, until, project, session_id)
        table = self._query(lambda tables: self._problems(tables, only), warn=False)
        return shown_table(to_frame(table))

    def search(
        self,
        text: str,
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
        regex: bool = False,
        case: bool = False,
    ) -> pd.DataFrame:
        """The rows of `messages` that contain `text`. `case=True` tells upper from lower case."""
        if not isinstance(text, str) or not text:
            raise OpencliError('Say what to search for, as in search("migration").')
        only = Filter(since, until, project, session_id)
        return self._frame(lambda tables: tables.search(text, only, regex=regex, case=case))

    def tool_call(self, row_or_id: object) -> Step:
        """One call in full: `.input`, `.output`, `.images` and `.change`."""
        from opencli_nb.catalog.payloads import find_call

        prefix = _id_in(row_or_id, "tool_use_id")
        return self._query(lambda tables: find_call(tables, prefix))

    def diff(self, row_or_id: object) -> str:
        """The diff of a row of `changes`, or of the call with that id."""
        if _value_in(row_or_id, "source") == "folder":
            rows = self.changes(session_id=_id_in(row_or_id, "session_id"), diff=True)
            for column in ("source", "timestamp", "path"):
                rows = rows[rows[column] == _value_in(row_or_id, column)]
            if rows.empty:
                raise OpencliError("That change is no longer stored.")
            return str(rows["diff"].iloc[0])
        step = self.tool_call(row_or_id)
        if not step.change:
            raise OpencliError(f"The {step.tool} call {step.id} reported no change to a file.")
        return step.change.diff

    def show(self, row_or_id: object) -> Conversation:
        """The conversation of a row or an id. As a cell's value it is drawn as a chat is."""
        from msgspec.structs import asdict

        from opencli_nb.catalog.shown import ShownConversation
        from opencli_nb.saved.titles import retitle
        from opencli_nb.transcripts.reader import read_conversation

        archives = [archive for home in self.paths for archive in archived_homes(home)]
        path = find_transcript(_id_in(row_or_id, "session_id"), [*self.paths, *archives])
        prices = load_settings().prices | self._prices
        conversation = read_conversation(path, prices)
        retitle(conversation, path)
        return ShownConversation(**asdict(conversation))

    def to_parquet(
        self,
        folder: str | os.PathLike[str],
        *,
        since: When = None,
        until: When = None,
        project: Folders = None,
        session_id: Ids = None,
    ) -> Path:
        """Write each table to `folder/<table>/month=<YYYY-MM>/`, for DuckDB, Dask or Spark."""
        from opencli_nb.catalog.parquet import write_data_set

        only = Filter(since, until, project, session_id)

        def everything(tables: Tables) -> dict[str, pa.Table]:
            return {
                "sessions": joined_tables.sessions_table(tables, only, self.paths),
                "messages": tables.messages(only),
                "tool_calls": tables.tool_calls(only),
                "changes": joined_tables.changes_table(tables, only, diff=False),
                "usage": tables.usage(only),
                "todos": joined_tables.todos_table(tables, only),
                "problems": self._problems(tables, only),
            }

        write_data_set(path := Path(folder).expanduser(), self._query(everything))
        return path

    def archive(self) -> Archived:
        """Copy what is new to the archive, which the tables include and nothing deletes."""
        from opencli_nb.catalog.archive import archive_transcripts

        return archive_transcripts(self.paths, quiet=self._quiet)

    def restore(self, row_or_id: object) -> Path:
        """Put an archived conversation back where it was, so that it can be resumed."""
        from opencli_nb.catalog.archive import restore

        archives = {archive: home for home in self.paths for archive in archived_homes(home)}
        if not archives:
            raise OpencliError("Nothing has been archived. `opencli-nb archive` starts an archive.")
        kept = find_transcript(_id_in(row_or_id, "session_id"), archives)
        return restore(kept.stem, archives[kept.parents[2]])

    def refresh(self) -> None:
        """Bring the cache up to date. Every table does this itself; this only does it early."""
        self._query(lambda tables: None)

    @property
    def _sources(self) -> Sources:
        return sources_for(self.paths)

    def _problems(self, tables: Tables, only: Filter) -> pa.Table:
        return joined_tables.problems_table(tables, only, self._sources.unreadable)

    def _frame(self, build: Callable[[Tables], pa.Table], *, whole: bool = True) -> pd.DataFrame:
        return shown_table(to_frame(self._query(build, whole=whole)))

    def _query(self, build: Callable[[Tables], T], *, whole: bool = True, warn: bool = True) -> T:
        settings, sources = load_settings(), self._sources
        for path in self._paths or ():
            _check_exists(path)
        finish_abandoned()  # first, as it waits for their `claude` to write its last lines
        gaps = self._see_to_archives(settings.archive)

        def build_and_check(tables: Tables) -> T:
            result = build(tables)
            gaps.update(_gaps(tables, sources))
            return result

        prices = Prices(settings.prices | self._prices)
        result = sources.query(build_and_check, prices, whole=whole, quiet=self._quiet)
        if warn and not self._quiet:
            for message in dict.fromkeys(gaps[key] for key in gaps if key not in sources.warned_of):
                warnings.warn(message, CatalogWarning, stacklevel=frames_to_caller(__name__))
            sources.warned_of.update(gaps)
        return result

    def _see_to_archives(self, automatic: bool) -> dict[str, str]:
        """Returns a warning for each file that could not be copied."""
        with_archive = list(filter(archived_homes, self.paths))
        if not (with_archive or automatic):
            return {}
        from opencli_nb.catalog.archive import archive_if_enabled, check_archive

        for home in with_archive:
            check_archive(home)
        if places.claude_home().resolve() not in self.paths:
            return {}
        failed = archive_if_enabled(quiet=self._quiet).failed
        warning = "Some transcripts could not be archived. `opencli-nb archive` says why."
        return {f"archive {path}": warning for path in failed}


def _gaps(tables: Tables, sources: Sources) -> dict[str, str]:
    """A warning for each damaged file and unpriced model; one warning may cover several."""
    files = [*tables.damaged_files, *(path for path, _ in sources.unreadable)]
    models = tables.unpriced_models()
    several = f"{len(files):,} transcripts" if len(files) > 1 else "a transcript"
    return dict.fromkeys(files, f"Not all of {several} could be read. See problems().") | (
        dict.fromkeys(
            models,
            f"No price is known for {', '.join(map(repr, models[:5]))}, so costs leave out the "
            "`unpriced_tokens`. Add one with Catalog(prices=...) or the setting `prices`.",
        )
    )


def _config_directories(paths: Folders) -> tuple[Path, ...]:
    homes = []
    for given in as_texts(paths, "paths"):
        _check_exists(path := Path(given).expanduser().resolve())
        if not (path / "projects").is_dir():
            if path.name == "projects":
                path = path.parent
            elif _is_at_the_wrong_level(path):
                raise OpencliError(
                    f"{path} has no `projects` folder. Name a config directory, such as ~/.claude."
                )
        homes.append(path)
    if not homes:
        raise OpencliError("Name at least one config directory, or none for your own.")
    return tuple(dict.fromkeys(homes))


def _is_at_the_wrong_level(folder: Path) -> bool:
    """Whether transcripts are near; an unused config directory has none."""
    patterns = (f"*{SUFFIX}", f"*/*{SUFFIX}", "*/projects")
    return any(path.stem != "history" for each in patterns for path in folder.glob(each))


def _check_exists(path: Path) -> None:
    if not path.is_dir():
        raise OpencliError(f"{path} is not a folder. Name a config directory, such as ~/.claude.")


def _value_in(row: object, column: str) -> Any:
    if isinstance(row, pd.DataFrame):
        if len(row) != 1:
            raise OpencliError(f"That is {len(row):,} rows. Give one, as in table.iloc[0].")
        row = row.iloc[0]
    return row.get(column) if isinstance(row, Mapping | pd.Series) else getattr(row, column, None)


def _id_in(row_or_id: object, column: str) -> str:
    found = row_or_id if isinstance(row_or_id, str) else _value_in(row_or_id, column)
    if not isinstance(found, str):
        raise OpencliError(f"Give an id, or a row that has a {column}.")
    return found.strip()


_own = Catalog()
sessions, messages, tool_calls, changes = (
    _own.sessions,
    _own.messages,
    _own.tool_calls,
    _own.changes,
)
usage, todos, problems, search = _own.usage, _own.todos, _own.problems, _own.search
tool_call, diff, show = _own.tool_call, _own.diff, _own.show
to_parquet, archive, restore = _own.to_parquet, _own.archive, _own.restore
