"""The states that a recorded run's files went through, and whether a folder is in one of them.

On a second Run All the folder already holds what later turns wrote. Knowing every state that the
run gave each file tells those apart from changed inputs and from other people's work.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from opencli_nb.errors import ReplayError
from opencli_nb.file_changes.versions import content_id
from opencli_nb.logs import swallowing
from opencli_nb.recording import format
from opencli_nb.recording.format import RecordedTurn, apply_states
from opencli_nb.recording.inputs import Hashes, Inputs
from opencli_nb.recording.portable import local_bytes
from opencli_nb.recording.recording import Recording
from opencli_nb.recording.sealing import stored_content


class History:
    """Walks along a recording. `expected` is how the turn at `position` found the files."""

    def __init__(self, recording: Recording | None, folder: Path) -> None:
        self.position = 0
        self.expected: Hashes = {}
        self.turns = recording.turns if recording else []
        self.ignored = {path for turn in self.turns for path in turn.ignored}
        self.leftovers = {path for turn in self.turns for path in turn.leftovers}
        self._reworked = {path for turn in self.turns for path in turn.reworked}
        self._created: dict[str, int] = {}  # outputs, by the last turn that wrote each
        self._states: dict[str, dict[str | None, float]] = defaultdict(dict)  # and when last
        self._aliases: dict[str, str] = {}  # ids here of files that hold the folder's path
        self._known = {path for t in self.turns for path in (*t.inputs, *t.left)} | self.ignored
        self._hides_names = any(map(format.is_hidden_name, self._known))
        for index, turn in enumerate(self.turns):
            if index > 0:
                for path, content in turn.inputs.items():
                    self._states[path][content] = index
            for output in turn.outputs:
                self._created[output.path] = index
                self._states[output.path][output.after] = index + 0.5
                if recording and output.portable and output.stored and output.after:
                    stored = stored_content(recording, output, folder, {})
                    if stored is not None:
                        self._aliases[content_id(local_bytes(stored, folder))] = output.after
        self._enter()

    def advance(self) -> None:
        apply_states(self.expected, self.turns[self.position].left)
        self.position += 1
        self._enter()

    def as_recorded(self, hashes: Hashes) -> Hashes:
        """`hashes` under the names and ids that the recording knows the files by."""
        if self._aliases:
            hashes = {path: self._aliases.get(id_, id_) for path, id_ in hashes.items()}
        if self._hides_names:
            hidden = {path: format.hidden_name(path) for path in hashes if path not in self._known}
            names = {path: name for path, name in hidden.items() if name in self._known}
            hashes = {names.get(path, path): id_ for path, id_ in hashes.items()}
        return hashes

    def comes_later(self, path: str, content: str | None) -> bool:
        """Whether the run gives the file this content after the current turn began."""
        return self._states.get(path, {}).get(content, -1) > self.position

    def wrote(self, path: str, content: str | None) -> bool:
        return self._states.get(path, {}).get(content, 0) % 1 > 0

    def differences(self, now: Hashes, inputs: Inputs) -> Iterator[tuple[str, str]]:
        """Each input that is not as recorded, with "changed", "missing" or "new"."""
        if now == self.expected:
            return
        # Another chat in the same notebook may have made a new file since.
        by_other_chats = cache(lambda: _outputs_of(inputs.recordings))
        for path in format.differing(now, self.expected):
            was = self.expected.get(path)
            is_ = now.get(path)
            if self._is_excused(path, was, is_) or inputs.leaves_out(path):
                continue
            if is_ and inputs.is_ours(path, is_):
                continue
            if was is not None:
                yield path, "missing" if is_ is None else "changed"
            elif (path, is_) not in by_other_chats():
                yield path, "new"

    def left_by_replaced_turns(self, now: Hashes) -> tuple[list[str], list[str]]:
        """The files that turns from here on, or those they replaced, made; and that they changed.

        Going live leaves these as they are, so they become inputs of the new turns.
        """
        outputs = [output for turn in self.turns[self.position :] for output in turn.outputs]
        paths = {out.path for out in outputs if now.get(out.path) != self.expected.get(out.path)}
        written = {path for path in paths if self.wrote(path, now.get(path))}
        made = self.leftovers | (written & {out.path for out in outputs if out.before is None})
        return sorted(made & now.keys()), sorted((written | self._reworked) - made)

    def _is_excused(self, path: str, was: str | None, is_: str | None) -> bool:
        if path in self.ignored or (is_ is None and path in self.leftovers):
            return True
        if was is None and self._created.get(path, -1) >= self.position:
            return True  # the turn that writes it will see what is in the way
        ours = was is None or path in self._created or path in self._reworked
        return ours and self.comes_later(path, is_)

    def _enter(self) -> None:
        if self.position < len(self.turns):
            apply_states(self.expected, self.turns[self.position].inputs)


def states_after(turns: list[RecordedTurn]) -> Hashes:
    """The files as `turns` left them."""
    hashes: Hashes = {}
    for turn in turns:
        apply_states(hashes, turn.inputs)
        apply_states(hashes, turn.left)
    return hashes


def _outputs_of(recordings: list[Path]) -> set[tuple[str, str | None]]:
    outputs = set()
    for path in recordings:
        with swallowing(ReplayError):
            outputs |= {(o.path, o.after) for turn in Recording(path).turns for o in turn.outputs}
    return outputs
