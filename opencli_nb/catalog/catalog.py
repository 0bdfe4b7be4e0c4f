"""Every transcript as pandas tables. What only some calls need is slow to import, so they do."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

import pandas as pd
import pyarrow as pa
from msgspec.structs import asdict

from opencli_nb import places
from opencli_nb.catalog.columns import COLUMNS, to_frame
from opencli_nb.catalog.filters import Filter, Filters, Folders, as_texts, filtered
from opencli_nb.catalog.sources import sources_for
from opencli_nb.catalog.tables import Tables
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Conversation, Step
from opencli_nb.conversation.pricing import OwnPrices, own_rates
from opencli_nb.errors import OpencliError, frames_to_caller
from opencli_nb.files import home_expanded
from opencli_nb.masking.shown_tables import shown_table
from opencli_nb.masking.shown_text import masked_in_cells
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.transcripts.locate import (
    archived_homes,
    config_directories,
    desktop_homes,
    find_transcript,
)
from opencli_nb.transcripts.paths import DESKTOP_FOLDER, SUFFIX
from opencli_nb.transcripts.prices import Prices

if TYPE_CHECKING:
    from opencli_nb.catalog.archive import Archived

T = TypeVar("T")


class CatalogWarning(UserWarning):
    """Something is missing from a table: a damaged line, or a price."""


class Catalog:
    """The transcripts in one or more of Claude Code's config directories; by default your own.

    Every call reflects what is on disk at that moment and returns a frame of your own.

    Args:
        paths: A config directory, such as "~/.claude", or a list of them.
        prices: Adds to or replaces list prices, in dollars per million tokens:
            `{"my-model": {"input": 3, "output": 15}}`.
        quiet: Show no progress bar and no warnings.
    """

    def __init__(
        self, paths: Folders = None, *, prices: OwnPrices | None = None, quiet: bool = False
    ) -> None:
        self._paths = None if paths is None else _config_directories(paths)
        self._prices = dict(prices or {})
        self._quiet = quiet
        own_rates(self._prices)

    _repr_pretty_ = masked_in_cells

    def __repr__(self) -> str:
        return f"Catalog({[str(path) for path in self.paths]})"

    @property
    def paths(self) -> tuple[Path, ...]:
        return self._paths or (places.claude_home().resolve(),)

    @filtered
    def sessions(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each conversation, the latest first. Totals cover the whole conversation."""
        return self._frame(Tables.sessions, Filter(**filters))

    @filtered
    def turns(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each prompt and what followed: how it ended, on which model, at what cost."""
        return self._frame(Tables.turns, Filter(**filters))

    @filtered
    def commits(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each commit that an agent made, with its pull request and its cost."""
        return self._frame(Tables.commits, Filter(**filters))

    @filtered
    def messages(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each prompt, answer, thought, summary and notice."""
        return self._frame(Tables.messages, Filter(**filters))

    @filtered
    def tool_calls(self, *, full: bool = False, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each call.

        Args:
            full: Add the columns `input` (a dict) and `output`.
        """
        only = Filter(**filters)
        if not full:
            return self._frame(Tables.tool_calls, only)
        from opencli_nb.catalog.payloads import read_calls, with_payloads

        def in_full(tables: Tables) -> pd.DataFrame:
            steps = read_calls(tables.cached, tables.call_rows(only))
            return with_payloads(tables.tool_calls(only), steps)

        return shown_table(self._query(in_full))

    @filtered
    def changes(self, *, diff: bool = False, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each change to a file.

        Args:
            diff: Add a column of that name.
        """
        return self._frame(partial(Tables.changes, diff=diff), Filter(**filters))

    @filtered
    def usage(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each response of a model, and for spend that only the totals show."""
        return self._frame(Tables.usage, Filter(**filters), whole=False)

    @filtered
    def todos(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each item of each conversation's list, as it stands."""
        return self._frame(Tables.todos, Filter(**filters))

    @filtered
    def problems(self, **filters: Unpack[Filters]) -> pd.DataFrame:
        """One row for each line or file that could not be read."""
        return self._frame(Tables.problems, Filter(**filters), warn=False)

    @filtered
    def search(
        self,
        text: str,
        *,
        regex: bool = False,
        case: bool = False,
        tools: bool = False,
        **filters: Unpack[Filters],
    ) -> pd.DataFrame:
        """The rows of `messages` that contain some text.

        Args:
            text: What to look for.
            regex: Take `text` as a regular expression, in RE2 syntax.
            case: Tell upper from lower case.
            tools: Also look in the input and output of tool calls, such as commands.
        """
        if not isinstance(text, str) or not text:
            raise OpencliError('Say what to search for, as in search("migration").')
        search = Tables.search_with_tools if tools else Tables.search
        return self._frame(partial(search, text=text, regex=regex, case=case), Filter(**filters))

    def tool_call(self, row_or_id: object) -> Step:
        """One call in full: `.input`, `.output`, `.images` and `.change`.

        Args:
            row_or_id: A row that has a `tool_use_id`, or that id, or a unique prefix of it.
        """
        from opencli_nb.catalog.payloads import find_call

        prefix = _id_in(row_or_id, "tool_use_id")
        return self._query(lambda tables: find_call(tables.cached, tables.originals.calls, prefix))

    def diff(self, row_or_id: object) -> str:
        """The diff of one change to a file.

        Args:
            row_or_id: A row of `changes`, or the id of a call, or a unique prefix of it.
        """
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
        """One conversation. As a cell's value it is drawn as a chat is.

        Args:
            row_or_id: A row that has a `session_id`, or that id, or a unique prefix of it.
        """
        from opencli_nb.catalog.shown import ShownConversation
        from opencli_nb.saved.titles import retitle
        from opencli_nb.transcripts.reader import read_conversation

        path = find_transcript(_id_in(row_or_id, "session_id"), [*self._homes(), *self._archives()])
        prices = load_settings().prices | self._prices
        conversation = read_conversation(path, prices)
        retitle(conversation, path)
        return ShownConversation(**asdict(conversation))

    @filtered
    def to_parquet(self, folder: str | os.PathLike[str], **filters: Unpack[Filters]) -> Path:
        """Write each table to `folder/<table>/month=<YYYY-MM>/`, for DuckDB, Dask or Spark.

        Args:
            folder: A new or empty folder, or one that this wrote before, which it replaces.
        """
        from opencli_nb.catalog.parquet import write_data_set

        only = Filter(**filters)
        path = home_expanded(folder)
        named = self._query(lambda tables: {name: getattr(tables, name)(only) for name in COLUMNS})
        write_data_set(path, named)
        return path

    def archive(self) -> Archived:
        """Copy what is new to the archive, which the tables include and nothing deletes."""
        from opencli_nb.catalog.archive import archive_transcripts

        return archive_transcripts(self.paths, quiet=self._quiet)

    def restore(self, row_or_id: object) -> Path:
        """Put an archived conversation back where it was, so that it can be resumed.

        Args:
            row_or_id: A row that has a `session_id`, or that id, or a unique prefix of it.
        """
        from opencli_nb.catalog.archive import restore

        archives = self._archives()
        if not archives:
            raise OpencliError("Nothing has been archived. `opencli-nb archive` starts an archive.")
        kept = find_transcript(_id_in(row_or_id, "session_id"), archives)
        return restore(kept.stem, archives[kept.parents[2]])

    def refresh(self) -> None:
        """Bring the cache up to date. Every table does this itself; this only does it early."""
        self._query(lambda tables: None)

    def _homes(self) -> tuple[Path, ...]:
        return self._paths or (*self.paths, *desktop_homes())

    def _archives(self) -> dict[Path, Path]:
        """Each archive, and the config directory that it is of."""
        return {archive: home for home in self.paths for archive in archived_homes(home)}

    def _frame(self, build: Callable[..., pa.Table], only: Filter, **how: bool) -> pd.DataFrame:
        return shown_table(to_frame(self._query(partial(build, only=only), **how)))

    def _query(self, build: Callable[[Tables], T], *, whole: bool = True, warn: bool = True) -> T:
        settings = load_settings()
        sources = sources_for(self._homes())
        for path in self._paths or ():
            _check_exists(path)
        finish_abandoned()  # first, as it waits for their `claude` to write its last lines
        gaps = self._see_to_archives(settings.archive)

        def build_and_check(tables: Tables) -> T:
            result = build(tables)
            gaps.update(_gaps(tables))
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
        with_archive = set(self._archives().values())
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


def sessions_mentioning(text: str) -> set[str]:
    """The ids of your conversations that have it in a message, a tool's input or its output."""
    mentioning = partial(Tables.sessions_mentioning, text=text)
    return Catalog(quiet=True)._query(mentioning)  # noqa: SLF001 (users have `search`)


def _gaps(tables: Tables) -> dict[str, str]:
    """A warning for each damaged file and unpriced model; one warning may cover several."""
    files = [*tables.damaged_files, *(path for path, _ in tables.unreadable)]
    models = tables.unpriced_models()
    several = f"{len(files):,} transcripts" if len(files) > 1 else "a transcript"
    damaged = f"Not all of {several} could be read. See problems()."
    unpriced = (
        f"No price is known for {', '.join(map(repr, models[:5]))}, so costs leave out the "
        "`unpriced_tokens`. Add one with Catalog(prices=...) or the setting `prices`."
    )
    return dict.fromkeys(files, damaged) | dict.fromkeys(models, unpriced)


def _config_directories(paths: Folders) -> tuple[Path, ...]:
    homes = []
    for given in as_texts(paths, "paths"):
        path = home_expanded(given).resolve()
        _check_exists(path)
        if path.name != DESKTOP_FOLDER and not (path / "projects").is_dir():
            if path.name == "projects":
                path = path.parent
            elif _is_at_the_wrong_level(path):
                raise OpencliError(
                    f"{path} has no `projects` folder. Name a config directory, such as ~/.claude."
                )
        homes += config_directories(path) or [path]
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
sessions = _own.sessions
turns = _own.turns
commits = _own.commits
messages = _own.messages
tool_calls = _own.tool_calls
changes = _own.changes
usage = _own.usage
todos = _own.todos
problems = _own.problems
search = _own.search
tool_call = _own.tool_call
diff = _own.diff
show = _own.show
to_parquet = _own.to_parquet
archive = _own.archive
restore = _own.restore
