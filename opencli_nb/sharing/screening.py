"""Whether an input may leave this machine. It keeps its bytes, so it goes whole or not at all."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from opencli_nb.cells.files import MALFORMED
from opencli_nb.file_changes.private_files import is_secret_file
from opencli_nb.file_changes.versions import content_id
from opencli_nb.masking.containers import CannotExamine, Unpacker
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.inputs import Inputs

SECRET_FILE = "a file of secrets"


class LeftOut(Exception):
    """The message is the reason."""


class Screen:
    """`secrets` are the ids of the run's files of secrets, which go under no name."""

    def __init__(
        self, folder: Path, redactor: Redactor | None, leave_out: Iterable[str], secrets: set[str]
    ) -> None:
        self._redactor = redactor
        self._unwanted = Inputs(folder, [f"!{pattern}" for pattern in leave_out])
        self._secrets = secrets - {content_id(b"")}
        self._passed: dict[str, int] = {}  # by a content's id, how many passwords were known then
        self._unpacker = Unpacker()

    def start_again(self) -> None:
        """What may be unpacked is limited in all, and the same files will come once more."""
        self._unpacker = Unpacker()

    def is_masked(self, name: str) -> bool:
        return format.is_hidden_name(name) or bool(self._redactor and self._redactor.finds(name))

    def check_name(self, path: str) -> None:
        if self.is_masked(path):
            raise LeftOut("its name is masked")
        if is_secret_file(path):
            raise LeftOut(SECRET_FILE)
        names = [path, path.removeprefix(f"{format.OUTSIDE}/")]
        if any(map(self._unwanted.matches_a_pattern, names)):
            raise LeftOut("left out by choice")
        if not format.may_write(path):
            raise LeftOut("it sets up programs, or has a name that no recording may write")

    def check_content(self, content: bytes) -> None:
        key = content_id(content)
        if key in self._secrets:
            raise LeftOut(f"a copy of {SECRET_FILE}")
        self._examine(content, self._passed.get(key))
        self._passed[key] = self._redactor.passwords_known if self._redactor else 0

    def _examine(self, content: bytes, known: int | None) -> None:
        """`known` is how many passwords were known when it last passed, if it has."""
        self._check_for_masks(content, known)
        try:
            for name, part in self._unpacker.parts(content):
                if part and (is_secret_file(name) or content_id(part) in self._secrets):
                    raise LeftOut(f"it holds {SECRET_FILE}")
                self._check_for_masks(name)
                self._check_for_masks(part, known)
        except CannotExamine as error:
            if self._redactor:
                raise LeftOut(f"it {error}") from None

    def masked_notebook(self, content: bytes, *, keep_outputs: bool) -> bytes:
        """The same bytes, if there is nothing to take out."""
        try:
            notebook = json.loads(content)
            if not keep_outputs:
                _clear_outputs(notebook)
            _join_lines(notebook)
            masked = self._redactor.value(notebook) if self._redactor else notebook
        except MALFORMED:
            raise LeftOut("it cannot be read as a notebook") from None
        if keep_outputs and masked == notebook:
            return content
        return (json.dumps(masked, indent=1) + "\n").encode()

    def _check_for_masks(self, value: str | bytes, known: int | None = None) -> None:
        redactor = self._redactor
        if redactor is None:
            return
        if known is not None and not redactor.has_later_password(value, known):
            return
        if kinds := redactor.kinds_in(value):
            raise LeftOut(f"it holds what would be masked ({', '.join(kinds)})")


def has_outputs(notebook: bytes) -> bool:
    return b'"output_type"' in notebook


def _clear_outputs(notebook: Any) -> None:
    notebook.get("metadata", {}).pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)


def _join_lines(notebook: Any) -> None:
    """A notebook stores a text as a list of its lines, and a private key has many."""
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
        for output in cell.get("outputs", ()):
            if "text" in output:
                output["text"] = "".join(output["text"])
            data = output.get("data", {})
            data |= {kind: "".join(text) for kind, text in data.items() if kind.startswith("text/")}
