"""A recording of a chat that was not recorded, pieced together from its snapshots.

Its turns have no `key`, since what they were given is not all known. So `Run.replay` takes them,
and they never stand in for the model in a chat.
"""

import glob
import os
import time
from pathlib import Path
from typing import NamedTuple

from opencli_nb.conversation.model import Turn
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.logs import swallowing
from opencli_nb.recording.format import (
    VERSION,
    Header,
    OutputFile,
    RecordedTurn,
    apply_states,
    kind_of,
    may_write,
)
from opencli_nb.recording.inputs import UNREADABLE, Hashes, Inputs
from opencli_nb.recording.mentions import Mentions
from opencli_nb.recording.packages import packages_in
from opencli_nb.recording.recorder import Recorder
from opencli_nb.recording.relevance import Relevance
from opencli_nb.sharing.cells_afterwards import Stage, stages_of
from opencli_nb.sharing.sources import Opened
from opencli_nb.sharing.unsaved_cells import follows_on

_AS_IT_IS_NOW = "as it is now: it has changed since the chat began"
NOT_IN_SNAPSHOTS = "the snapshots have no copy of it"
_PIECED = "cells that no turn changed are as they are now"


class Pieced(NamedTuple):
    notes: dict[str, str]  # for each input that may not be as the chat found it
    contents: dict[str, bytes]  # by id, of the inputs that were never a file
    read_beyond: tuple[Path, ...] = ()  # what turns name beyond the folder; its state is not known


class _SnapshotRecorder(Recorder):
    store: Store
    left: dict[str, str | None]  # the versions that the turn being added left, by path

    def content_of(self, output: OutputFile) -> bytes | None:
        version = self.left[output.path]
        assert version
        output.kind = kind_of(versions.mode_of(version))
        content = self.store.get(version)
        if content is None:
            output.left_out = NOT_IN_SNAPSHOTS
        return content


def record_afterwards(opened: Opened, path: Path) -> Pieced:
    conversation = opened.conversation
    folder = Path(conversation.folder).resolve()
    turns = [turn for turn in conversation.turns if turn.finished]
    recorded = [
        RecordedTurn(
            version=VERSION,
            recorded_at=turn.started or time.time(),
            options={"mode": opened.mode},
            turn=turn,
        )
        for turn in turns
    ]
    inputs = Inputs(folder)
    files, notes = _files_at_the_start(recorded, inputs)
    notebooks = _notebooks(turns, opened.worked_on, folder)
    pieced = Pieced(notes | dict.fromkeys(notebooks, _PIECED), {}, _read_beyond(turns, folder))
    kinds = inputs.kinds()
    for turn in reversed(turns):
        found = _versions(turn, after=False).items()
        kinds |= {path: kind_of(versions.mode_of(version)) for path, version in found if version}
    recorder = _SnapshotRecorder(path, folder, [], Header(title=conversation.title))
    recorder.store = Store(store_path(folder))
    packages = packages_in()
    for position, each in enumerate(recorded):
        recorder.left = _versions(each.turn, after=True)
        each.kinds = {path: kind for path, kind in kinds.items() if kind != "file"}
        apply_states(files, _ids(each.turn, folder, after=False))
        for name, stages in notebooks.items():
            visit, content = stages[position]
            if visit.found or visit.left:
                each.notebooks.append(visit)
            if not follows_on(recorder.turns, visit):
                apply_states(files, {name: _kept(content, pieced)})
        before = dict(files)
        apply_states(files, _ids(each.turn, folder, after=True))
        if each.turn.status == "done":
            recorder.add(each, before, dict(files), packages)
        reverted = {
            path for change in turns[position].changes if change.reverted for path in change.paths
        }
        apply_states(files, {path: before.get(path) for path in reverted})
    return pieced


def _notebooks(turns: list[Turn], worked_on: Path | None, folder: Path) -> dict[str, list[Stage]]:
    """One that a command has changed too is in the snapshots, as any other file."""
    names = {change.path for turn in turns for change in turn.cells}
    if worked_on and folder in worked_on.parents:
        names.add(worked_on.relative_to(folder).as_posix())
    names -= {path for turn in turns for change in turn.changes for path in change.paths}
    found = {name: stages_of(name, turns, folder) for name in sorted(filter(may_write, names))}
    return {name: stages for name, stages in found.items() if stages}


def _read_beyond(turns: list[Turn], folder: Path) -> tuple[Path, ...]:
    mentions = Mentions(folder)
    named = {mention.path for turn in turns for mention in mentions.of(turn)}
    beyond = (path for path in named if not path.is_relative_to(folder))
    return tuple(sorted(p for p in beyond if os.path.lexists(p) or glob.glob(str(p))))  # noqa: PTH207 - absolute


def _kept(content: bytes | None, pieced: Pieced) -> str | None:
    if content is None:
        return None
    id_ = versions.content_id(content)
    pieced.contents[id_] = content
    return id_


def _files_at_the_start(turns: list[RecordedTurn], inputs: Inputs) -> tuple[Hashes, dict[str, str]]:
    folder = inputs.folder
    now = inputs.scan()
    files = inputs.counted(now, inputs.drivers(now), changed=())
    changed: dict[str, str | None] = {}
    for recorded in reversed(turns):
        changed |= _ids(recorded.turn, folder, after=False)
    began = min((recorded.recorded_at for recorded in turns), default=0)
    relevance = [Relevance(recorded, folder) for recorded in turns]
    notes = {}
    for path in sorted(files.keys() - changed.keys()):
        stamp = versions.stamp_at(folder / versions.on_disk(path))
        if stamp and stamp[versions.MODIFIED] / 1e9 > began:
            if any(each.may_use(path, now) for each in relevance):
                notes[path] = _AS_IT_IS_NOW
            else:
                del files[path]
    apply_states(files, changed)
    return files, notes


def _versions(turn: Turn, *, after: bool) -> dict[str, str | None]:
    """Of the folder's files that it changed. A terminal's turn has no snapshots, and so none."""
    found: dict[str, str | None] = {}
    known = [change for change in turn.changes if change.before or change.after]
    for change in known:
        found |= dict.fromkeys(change.paths)
    for change in known:
        if after:
            found[change.path] = change.after
        else:
            found[change.old_path or change.path] = change.before
    return {path: version for path, version in found.items() if _is_an_inner_file(path)}


def _is_an_inner_file(path: str) -> bool:
    return not (path.endswith("/") or path.startswith(("/", "../")))


def _ids(turn: Turn, folder: Path, *, after: bool) -> dict[str, str | None]:
    return {
        path: version and _id_of(version, folder / versions.on_disk(path))
        for path, version in _versions(turn, after=after).items()
    }


def _id_of(version: str, file: Path) -> str:
    """A large file was not read at the time, but may be untouched since."""
    if versions.was_read(version):
        return versions.content_of(version)
    stamp = versions.stamp_at(file)
    if stamp and versions.unread_version(stamp) == version:
        with swallowing(OSError):
            return versions.remembered_file_id(file, stamp)
    return UNREADABLE
