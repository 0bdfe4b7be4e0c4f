"""Running a recording again, live, in a scratch copy of its inputs."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import pandas as pd

from opencli_nb.agent.sandbox import sandbox_problem
from opencli_nb.chat.errand import Errand
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError, ReplayError
from opencli_nb.file_changes.store import store_path
from opencli_nb.logs import swallowing
from opencli_nb.masking.redaction import has_mask
from opencli_nb.recording.fingerprints import Fingerprints, TooMuch
from opencli_nb.recording.format import Read, RecordedTurn, may_write
from opencli_nb.recording.history import History
from opencli_nb.recording.inputs import NAMED, Hashes, Inputs
from opencli_nb.recording.mentions import place_of
from opencli_nb.recording.originals import earlier_content
from opencli_nb.recording.packing import write_entries
from opencli_nb.recording.portable import local
from opencli_nb.recording.reads import Reads
from opencli_nb.recording.recording import Recording, is_recording
from opencli_nb.sharing.tables import compare
from opencli_nb.text import name_some
from opencli_nb.values.schemas import Schema
from opencli_nb.values.summaries import Summary


def verify(recording: Recording, source: Path, options: Options, keep: Path | None) -> pd.DataFrame:
    _check(recording, keep, len(options.tools))
    first = recording.turns[0].options
    with tempfile.TemporaryDirectory(prefix="opencli-nb-verify-") as scratch:
        # As deep as it takes for `../data` to lie in the scratch folder too.
        paths = (Path(read.path) for recorded in recording.turns for read in recorded.reads)
        levels = max((path.parts.count("..") for path in paths), default=0)
        above = source.parts[1:][-1 - levels :]
        folder = Path(scratch, "copy", *above).resolve()
        record = Path(scratch, ".run")
        folder.mkdir(parents=True)
        inputs = _ScratchInputs(recording, source, folder)
        options = replace(
            options,
            folder=folder,
            mode=options.mode or _safe_mode(recording),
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
                errand.header.model = options.model or recorded.options.get("model")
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


class _ScratchInputs:
    """Puts into the scratch folder, before each turn, the files that the recorded one found."""

    def __init__(self, recording: Recording, source: Path, folder: Path) -> None:
        self._source = source
        self._folder = folder
        self._history = history = History(recording, source)
        inputs = Inputs(source)
        self._present = inputs.scan()
        self._reads = Reads(inputs, instructions=False)
        self._now: Hashes = history.as_recorded(self._present)
        # Fail before anything is paid for.
        lost = []
        for path, content in chain.from_iterable(map(self._wanted, history.turns)):
            now = self._now.get(path)
            is_overwritten = now != content and history.wrote(path, now)
            if content and is_overwritten and earlier_content(content, self._source) is None:
                lost.append(path)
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
            has_changed = self._now.get(path) != content
            earlier = earlier_content(content, self._source) if has_changed else None
            if earlier is not None:
                target.write_bytes(earlier)
                continue
            if path in self._present:
                link = (self._source / path).is_symlink() and self._is_inner_link(path)
                shutil.copy2(self._source / path, target, follow_symlinks=not link)
            if has_changed:
                differing.append(path)
        differing += self._lay_out_reads()
        self._history.advance()
        return f"Inputs not as recorded: {name_some(differing)}." if differing else ""

    def _lay_out_reads(self) -> list[str]:
        """Returns what is not as recorded. Beyond the folder, a stranger's gets only what is."""
        turns = self._history.turns[: self._history.position + 1]
        recorded = turns[-1]
        # What the run itself wrote, the scratch run will write.
        written = {r.path for turn in turns for r in turn.reads if r.written}
        written |= {output.path for turn in turns[:-1] for output in turn.outputs}
        reads = [read for read in recorded.reads if read.path not in written]
        own = recorded.place == self._reads.place
        prints = Fingerprints(self._source)
        differing = []
        foreign = []
        for read in reads:
            path = place_of(read.path, self._source)
            is_inner = path.is_relative_to(self._source) and path.is_file()
            if (own or is_inner) and not (prints.is_personal(path) or prints.is_off_limits(path)):
                self._copy(read, prints)
                differing += self._reads.compare([read], recorded.place, ()).not_as_recorded
            else:
                foreign.append(read)
        check = self._reads.compare(foreign, recorded.place, ())
        for read in foreign:
            if read.path in check.same:
                self._copy(read, prints)
        return differing + check.not_as_recorded

    def _copy(self, read: Read, prints: Fingerprints) -> None:
        if read.path.startswith(("/", "~/")) or read.by not in ("content", "cells"):
            return  # the agent finds it where it is
        with swallowing(TooMuch):
            for member in prints.members(place_of(read.path, self._source)):
                target = place_of(os.path.relpath(member.path, self._source), self._folder)
                # The agent may have put a link on the way.
                if target.parent.resolve() == target.parent and not target.is_dir():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.unlink(missing_ok=True)
                    shutil.copy2(member.path, target)

    def _wanted(self, recorded: RecordedTurn) -> Iterator[tuple[str, str | None]]:
        for path, content in recorded.inputs.items():
            # A stranger's recording may name any path; only real inputs and plain paths are used.
            known = path in self._present or may_write(path)
            if known and path not in recorded.leftovers and not path.startswith((NAMED, "#")):
                yield path, content

    def _is_inner_link(self, path: str) -> bool:
        link = self._source / path
        return not link.readlink().is_absolute() and link.resolve().is_relative_to(self._source)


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
        if recorded.options.get("kernel") or recorded.options.get("notebook"):
            raise OpencliError(
                f"Turn {number} could use a kernel, which has no scratch copy. Run the notebook "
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
