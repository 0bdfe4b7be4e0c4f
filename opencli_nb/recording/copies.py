"""What a recording keeps of the files that a turn left: what replay needs, and nothing earlier."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opencli_nb.conversation.model import Sharing
from opencli_nb.file_changes import private_files
from opencli_nb.file_changes.private_files import FilesReport, is_secret_file
from opencli_nb.file_changes.versions import content_id, content_of
from opencli_nb.masking.containers import CannotExamine, Unpacker
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.format import OutputFile, RecordedTurn
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.portable import portable_bytes
from opencli_nb.recording.sealing import content_with_id, seal

_EMPTY = content_id(b"")


class _LeftOut(Exception):
    """The message is the reason."""


@dataclass
class Copier:
    """Makes the copies for one turn."""

    recorded: RecordedTurn
    earlier_turns: list[RecordedTurn]
    before: Hashes  # the files as it found them
    folder: Path | None
    redactor: Redactor | None

    def __post_init__(self) -> None:
        self._turn = self.recorded.turn  # as it is now, before it is masked
        self._unpacker = Unpacker()
        changes = self._turn.changes
        said = zip(changes, private_files.verdicts(changes, self.folder), strict=True)
        self._not_open = {path for c, verdict in said if verdict != "open" for path in c.paths}
        # What the run itself wrote is no earlier content, and a reader may not have it.
        self._own = {(path, self.before.get(path)) for path in self.recorded.leftovers}
        earlier = (output for turn in self.earlier_turns for output in turn.outputs)
        self._own |= {
            (out.path, out.after) for out in earlier if out.stored and not out.sealed_with
        }

        own_contents = {content for _, content in self._own}
        # A live turn has no outputs yet, and a recorded one's private changes have no `after`.
        new_contents = {content_of(change.after) for change in changes if change.after}
        new_contents |= {output.after for output in self.recorded.outputs if output.after}
        own_contents |= new_contents.difference(self.before.values())
        self._repeated = {c.path: c.made_from for c in changes if c.made_from not in own_contents}

    def copy(self, output: OutputFile, content: bytes) -> bytes | None:
        """The bytes to store, or None. Sets the fields of `output` that describe them."""
        source = output.sealed_with or self._made_from(output)  # an export never unseals
        output.stored = output.sealed_with = None
        try:
            if source:
                stored = self._sealed(output, content, source)
            else:
                self._refuse_unseen_secrets(output.path, content)
                self._examine(content)
                stored = self._cleaned(output, content)
        except _LeftOut as reason:
            output.left_out = str(reason)
            return None
        output.stored = content_id(stored)
        return stored

    def _made_from(self, output: OutputFile) -> str | None:
        """The id of private content that `output` is a later state of, or a copy of."""
        if output.kind == "link":
            return None
        if output.path in self._not_open and self._was_found(output.path, output.before):
            return output.before
        if output.after in self._other_versions:
            return self._other_versions[output.after]
        if self._is_private(output.after):
            return output.after
        return self._repeated.get(output.path)

    def _sealed(self, output: OutputFile, content: bytes, source: str) -> bytes:
        earlier = content_with_id(source, self.folder, self.before)
        if earlier is None:
            raise _LeftOut("it may repeat earlier content of a private file")
        # Whoever can open the copy has the earlier lines, secrets and all, so only new ones count.
        known = set(earlier.splitlines())
        added = b"\n".join(line for line in content.splitlines() if line not in known)
        if added:
            self._examine(content, opens_with=source)
        if self._masked(self._portable(added)) != added:
            content = self._cleaned(output, content)
        sealed = seal(content, earlier)
        if len(sealed) > format.LARGEST_FILE:
            raise _LeftOut("it is too large")
        output.sealed_with = source
        return sealed

    def _cleaned(self, output: OutputFile, content: bytes) -> bytes:
        moved = self._portable(content)
        output.portable |= moved != content
        return self._masked(moved)

    def _portable(self, content: bytes) -> bytes:
        return portable_bytes(content, self.folder) if self.folder else content

    def _masked(self, content: bytes) -> bytes:
        return self.redactor.value(content) if self.redactor else content

    def _refuse_unseen_secrets(self, path: str, content: bytes) -> None:
        """Masking is not trusted with a file of credentials that the conversation does not show."""
        if not is_secret_file(path):
            return
        by_a_command = any(c.path == path and c.source == "folder" for c in self._turn.changes)
        if by_a_command:
            lines = content.decode(errors="replace").splitlines()
            if not all(line.strip() in self._typed for line in lines):
                raise _LeftOut("it is a file of secrets that only a snapshot saw")

    def _examine(self, content: bytes, opens_with: str | None = None) -> None:
        """What is packed cannot be masked in place, so the file goes in whole or not at all."""
        try:
            for name, part in self._unpacker.parts(content):
                if part and is_secret_file(name):
                    raise _LeftOut("it holds a file of secrets")
                if content_id(part) != opens_with and self._is_private(content_id(part)):
                    raise _LeftOut("it holds a copy of a private file")
                if self.redactor and self.redactor.finds([name, part]):
                    raise _LeftOut("it holds something that would have to be masked")
        except CannotExamine as error:
            raise _LeftOut(f"it {error}") from None

    def _is_private(self, content: str | None) -> bool:
        """Whether the run found this content in a file that may not be shared."""
        if not content or content == _EMPTY:
            return False
        if content in self._other_versions:
            return True
        paths = [p for p in self._paths_by_content.get(content, ()) if self._was_found(p, content)]
        if self._not_open.intersection(paths):
            return True
        return any(self._sharing_of_inputs[path] == "private" for path in paths)

    @cached_property
    def _other_versions(self) -> dict[str, str]:
        """What private files held in earlier turns and hold after this one, and what seals it."""
        sealed_with = {}
        for recorded in self.earlier_turns:
            hidden = {c.path for c in recorded.turn.changes if c.sharing in ("private", "withheld")}
            for output in (output for output in recorded.outputs if output.path in hidden):
                for content in (output.before, output.after):
                    if content and self._was_found(output.path, content):
                        sealed_with[content] = content
        for change in self._turn.changes:
            before = self.before.get(change.path)
            is_private = change.sharing == "private" and self._was_found(change.path, before)
            if is_private and before and change.after:
                sealed_with[content_of(change.after)] = before
        sealed_with.pop(_EMPTY, None)
        return sealed_with

    def _was_found(self, path: str, content: str | None) -> bool:
        """Whether it is content that the run did not write itself."""
        return content not in (None, _EMPTY) and (path, content) not in self._own

    @cached_property
    def _paths_by_content(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path, content in self.before.items():
            paths[content].append(path)
        return paths

    @cached_property
    def _sharing_of_inputs(self) -> dict[str, Sharing]:
        """All at once, as a turn may copy thousands."""
        return private_files.sharing_of(self.before, self.folder)

    @cached_property
    def _typed(self) -> str:
        return "\n".join(str(value) for step in self._turn.steps for value in step.input.values())


def files_report(turns: list[RecordedTurn]) -> FilesReport:
    """Which private files' content these turns hold, and which they do not."""
    outputs = [output for recorded in turns for output in recorded.outputs]
    readable = {output.path for output in outputs if output.stored and not output.sealed_with}
    withheld = set(private_files.withheld_paths(recorded.turn for recorded in turns))
    left_out = (withheld - readable) | {output.path for output in outputs if output.left_out}
    return FilesReport(tuple(sorted(left_out)), tuple(sorted(withheld & readable)))
