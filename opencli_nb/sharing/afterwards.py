"""A recording of a chat that was not recorded, pieced together from its snapshots.

Its turns have no `key`, since what they were given is not all known. So `Run.replay` takes them,
and they never stand in for the model in a chat.
"""

import time
from pathlib import Path

from opencli_nb.conversation.model import Conversation, Turn
from opencli_nb.file_changes import versions
from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.recording.format import (
    VERSION,
    Header,
    OutputFile,
    RecordedTurn,
    apply_states,
    kind_of,
)
from opencli_nb.recording.inputs import UNREADABLE, Hashes, Inputs
from opencli_nb.recording.packages import packages_in
from opencli_nb.recording.recorder import Recorder
from opencli_nb.recording.relevance import Relevance

_AS_IT_IS_NOW = "as it is now: it has changed since the chat began"


class _SnapshotRecorder(Recorder):
    turn: Turn

    def content_of(self, output: OutputFile) -> bytes | None:
        version = _versions(self.turn, after=True)[output.path]
        assert version
        output.kind = kind_of(versions.mode_of(version))
        content = Store(store_path(self.folder)).get(version)
        if content is None:
            output.left_out = "the snapshots have no copy of it"
        return content


def record_afterwards(conversation: Conversation, mode: str, path: Path) -> dict[str, str]:
    """Returns a note for each input that may not be as the chat found it."""
    folder = Path(conversation.folder).resolve()
    turns = [turn for turn in conversation.turns if turn.finished]
    recorded = [
        RecordedTurn(
            version=VERSION,
            recorded_at=turn.started or time.time(),
            options={"mode": mode},
            turn=turn,
        )
        for turn in turns
    ]
    inputs = Inputs(folder)
    files, notes = _files_at_the_start(recorded, inputs)
    kinds = inputs.kinds()
    for turn in reversed(turns):
        found = _versions(turn, after=False).items()
        kinds |= {path: kind_of(versions.mode_of(version)) for path, version in found if version}
    recorder = _SnapshotRecorder(path, folder, [], Header(title=conversation.title))
    packages = packages_in()
    for each in recorded:
        recorder.turn = each.turn
        each.kinds = {path: kind for path, kind in kinds.items() if kind != "file"}
        apply_states(files, _ids(each.turn, after=False))
        before = dict(files)
        apply_states(files, _ids(each.turn, after=True))
        if each.turn.status == "done":
            recorder.add(each, before, dict(files), packages)
    return notes


def _files_at_the_start(turns: list[RecordedTurn], inputs: Inputs) -> tuple[Hashes, dict[str, str]]:
    folder = inputs.folder
    now = inputs.scan()
    files = inputs.counted(now, inputs.drivers(now), changed=())
    changed: dict[str, str | None] = {}
    for recorded in reversed(turns):
        changed |= _ids(recorded.turn, after=False)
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


def _ids(turn: Turn, *, after: bool) -> dict[str, str | None]:
    return {
        path: version
        and (versions.content_of(version) if versions.was_read(version) else UNREADABLE)
        for path, version in _versions(turn, after=after).items()
    }
