"""Running a recording again, live, in a scratch copy of its inputs."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec
import pandas as pd

from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.chat.errand import Errand
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.git_command import GitFailed, git_in, run
from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording.format import RecordedTurn, may_write
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import NAMED, Hashes, Inputs
from opencli_nb.recording.packing import write_entries
from opencli_nb.recording.portable import local
from opencli_nb.recording.recording import Recording, is_recording
from opencli_nb.sharing.compare import compare
from opencli_nb.sharing.verify_reads import ReadFiles, levels_above
from opencli_nb.text import name_some
from opencli_nb.values.schemas import Schema
from opencli_nb.values.summaries import Summary


def verify(
    recording: Recording,
    source: Path,
    mode: Mode | None,
    model: str | None,
    keep: Path | None,
    options: Options,
) -> pd.DataFrame:
    _check(recording, keep, len(options.tools))
    first = recording.turns[0].options
    with tempfile.TemporaryDirectory(prefix="opencli-nb-verify-") as scratch:
        # As deep as it takes for `../data` to lie in the scratch folder too.
        above = source.parts[1:][-1 - levels_above(recording.turns) :]
        folder = Path(scratch, "copy", *above).resolve()
        record = Path(scratch, ".run")
        folder.mkdir(parents=True)
        inputs = _Inputs(recording, source, folder)
        options = replace(
            options,
            folder=folder,
            mode=mode or _safe_mode(recording),
            instructions=local(first, folder).get("instructions"),
            record=record,
            replay="never",
        )
        errand = Errand(options, this_program())
        notes: dict[int, str] = {}
        with ExitStack() as stack:
            stack.callback(shutil.rmtree, store_path(folder), ignore_errors=True)
            stack.enter_context(errand)
            for number, recorded in enumerate(recording.turns, 1):
                notes[number] = inputs.lay_out()
                errand.header.model = model or recorded.options.get("model")
                schema = recorded.options.get("schema")
                turn = errand.send(
                    local(recorded.turn.prompt, folder),
                    attach=_attachments(recording, number, folder),
                    schema=None if schema is None else Schema(schema),
                )
                errand.wait(turn)
                if turn.status != "done":
                    if number == 1 and not turn.denied:  # no login, say: nothing was checked
                        turn.check()
                    notes[number] = f"The live turn failed: {turn.error} {notes[number]}"
                    break
        again = Recording(record) if is_recording(record) else None
        if keep and again:
            write_entries(again.entries(), keep)
    return compare(recording.turns, again.turns if again else [], notes)


class _Inputs:
    """Puts into the scratch folder, before each turn, the files that the recorded one found."""

    def __init__(self, recording: Recording, source: Path, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._history = history = History(recording, source)
        inputs = Inputs(source, ())
        self._present = inputs.scan()
        self._reads = ReadFiles(inputs, history.turns, folder)
        self._now: Hashes = history.as_recorded(self._present)
        # Fail before anything is paid for.
        lost = [
            path
            for recorded in history.turns
            for path, content in self._wanted(recorded)
            if content
            and history.wrote(path, self._now.get(path))
            and self._now.get(path) != content
            if self._earlier(content) is None
        ]
        if lost:
            raise ReplayError(
                f"The run itself changed {name_some(lost)}, and no copy of the original is left. "
                "Restore it, or give `folder=` a fresh checkout."
            )

    def lay_out(self) -> str:
        """Prepare the next turn; returns a note on the inputs that are no longer as recorded."""
        differing = []
        for path, content in self._wanted(self._history.turns[self._history.position]):
            target = self._folder / path
            if not target.parent.resolve().is_relative_to(self._folder):
                continue  # behind a link that the agent made
            target.unlink(missing_ok=True)
            if content is None:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if self._now.get(path) != content and (earlier := self._earlier(content)) is not None:
                target.write_bytes(earlier)
                continue
            if path in self._present:
                link = (self._source / path).is_symlink() and self._is_inner_link(path)
                shutil.copy2(self._source / path, target, follow_symlinks=not link)
            differing += [path] if self._now.get(path) != content else []
        differing += self._reads.lay_out(self._history.position)
        self._history.advance()
        return f"Inputs not as recorded: {name_some(differing)}." if differing else ""

    def _wanted(self, recorded: RecordedTurn) -> Iterator[tuple[str, str | None]]:
        for path, content in recorded.inputs.items():
            # A stranger's recording may name any path; only real inputs and plain paths are used.
            known = path in self._present or may_write(path)
            if known and path not in recorded.leftovers and not path.startswith((NAMED, "#")):
                yield path, content

    def _is_inner_link(self, path: str) -> bool:
        link = self._source / path
        return not link.readlink().is_absolute() and link.resolve().is_relative_to(self._source)

    def _earlier(self, content: str) -> bytes | None:
        """Content that the folder no longer has, from the snapshots or from its repository."""
        if len(content) != 40 or not content.isalnum():
            return None
        if (kept := Store(store_path(self._source)).get(content)) is not None:
            return kept
        try:
            return run(git_in(self._source), "cat-file", "blob", content, strip=False)
        except GitFailed:
            return None


def _check(recording: Recording, keep: Path | None, tools: int) -> None:
    turns = recording.turns
    if not turns or any(recorded.key is None for recorded in turns):
        raise ReplayError(
            f"{recording.path} is an export of a chat that was not recorded, so its inputs are "
            "unknown and it cannot be run again. `resume()` continues it."
        )
    if keep and keep.exists():
        raise OpencliError(f"{keep} exists already. Give `keep` a new path.")
    for number, recorded in enumerate(turns, 1):
        given = recorded.turn.prompt, recorded.turn.attachments, recorded.options
        if has_mask(msgspec.json.encode(given)):
            raise ReplayError(
                f"What turn {number} was given is partly masked, so it cannot be asked again. "
                'Run the notebook with replay="never" and another `record`, and `compare` the two.'
            )
        if len(recorded.options.get("tools") or ()) > tools:
            raise OpencliError(f"Turn {number} had Python functions. Pass them with `tools=`.")
        if recorded.options.get("kernel"):
            raise OpencliError(
                f"Turn {number} could use the kernel, which has no scratch copy. Run the notebook "
                'with replay="never" and another `record`, and `compare` the two.'
            )


def _safe_mode(recording: Recording) -> Mode:
    if all(recorded.options.get("mode") == "read" for recorded in recording.turns):
        return "read"
    return "edit" if sandbox_problem() else "unattended"


def _attachments(recording: Recording, number: int, folder: Path) -> dict[str, object]:
    """What the agent was sent; the whole values are not in a recording."""
    turns = [recorded.turn for recorded in recording.turns[:number]]
    sent = {item.name: item for turn in turns for item in turn.attachments if not item.unchanged}
    items = [local(sent.get(item.name, item), folder) for item in turns[-1].attachments]
    return {item.name: Summary(item.kind, item.text, item.image) for item in items}
