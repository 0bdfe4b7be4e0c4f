"""Departments: a name, a folder, standing instructions and a mode."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.stored import Versioned, lock_for, read_stored, write_stored
from opencli_nb.text import MAX_NAME, is_name

VERSION = 1
MAX_INSTRUCTIONS = 100_000


class _Details(Struct, kw_only=True, omit_defaults=True):
    folder: str
    instructions: str = ""
    mode: Mode | None = None


class _DepartmentsFile(Versioned):
    departments: dict[str, _Details]


class Department:
    """A standing area of work. Its chats open in its folder, with its instructions and mode.

    `save()` keeps the stored value of whatever is None, and clears whatever is "".

    Args:
        name: Letters and digits, with spaces or `. & + - _` between them. Case does not count.
        instructions: Given to each of its chats and duties.
        folder: Where they work. The default is `~/.opencli/workspace/<name>`.
        mode: That of its new chats. Duties are always unattended.
    """

    def __init__(
        self,
        name: str,
        instructions: str | None = None,
        folder: str | os.PathLike[str] | None = None,
        mode: Mode | None = None,
    ) -> None:
        self.name = checked_name(name, "department")
        self.instructions = instructions
        self.mode = mode
        self._folder = folder

    @property
    def folder(self) -> Path:
        if not self._folder:
            return places.default_workspace() / self.name
        return absolute(self._folder)

    @folder.setter
    def folder(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder

    def save(self) -> Department:
        """Store or update the department, make its folder, and return it as stored."""
        if self.mode and self.mode not in get_args(Mode):
            raise OpencliError(f"No mode is called {self.mode!r}. Use {', '.join(get_args(Mode))}.")
        checked_text(self.instructions or "", "A department's instructions", MAX_INSTRUCTIONS)
        with lock_for(departments_path()):
            stored = _read()
            self.name = _stored_name(self.name, stored) or self.name
            old = stored.departments.get(self.name) or _Details(folder=str(self.folder))
            entry = stored.departments[self.name] = _Details(
                folder=old.folder if self._folder is None else str(self.folder),
                instructions=old.instructions if self.instructions is None else self.instructions,
                mode=old.mode if self.mode is None else (self.mode or None),
            )
            try:
                Path(entry.folder).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise OpencliError(
                    f"Cannot use {entry.folder} as a folder: {error.strerror}. Choose another."
                ) from error
            write_stored(departments_path(), stored)
        self.instructions = entry.instructions
        self._folder = entry.folder
        self.mode = entry.mode
        return self

    def remove(self) -> None:
        """Forget the department. Its folder and its chats stay."""
        from opencli_nb.saved.duties import duties_of  # slow to import

        name = load_department(self.name).name
        if remaining := duties_of(name):
            raise OpencliError(f"{name} still has duties: {', '.join(remaining)}. Remove them.")
        with lock_for(departments_path()):
            stored = _read()
            stored.departments.pop(name, None)
            write_stored(departments_path(), stored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Department) and self._described() == other._described()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return shown_text(self._described())

    def _described(self) -> str:
        return (
            f"Department({self.name!r}, instructions={self.instructions!r}, "
            f"folder={str(self.folder)!r}, mode={self.mode!r})"
        )


def departments() -> list[Department]:
    """Every stored department, by name."""
    entries = _read().departments
    return [_department(name, entries[name]) for name in sorted(entries, key=str.casefold)]


def load_department(name: str | Department) -> Department:
    """The department as it is stored now."""
    name = name.name if isinstance(name, Department) else checked_name(name, "department")
    stored = _read()
    if found := _stored_name(name, stored):
        return _department(found, stored.departments[found])
    others = f" There are: {', '.join(stored.departments)}." if stored.departments else ""
    raise OpencliError(
        f"No department is called {name!r}.{others} Make it with oc.Department({name!r}).save()."
    )


def departments_path() -> Path:
    return places.state_home() / "departments.json"


def checked_name(name: str, what: str) -> str:
    clean = unicodedata.normalize("NFC", name.strip()) if isinstance(name, str) else ""
    if not is_name(clean):
        raise OpencliError(
            f"{name!r:.80} cannot name a {what}. Use up to {MAX_NAME} letters and digits, "
            "with spaces or . & + - _ between them."
        )
    return clean


def checked_text(text: str, what: str, limit: int) -> str:
    try:
        msgspec.convert(text, str).encode()
    except (msgspec.ValidationError, UnicodeError) as error:
        raise OpencliError(f"{what} must be text: {error}.") from None
    if len(text) > limit:
        raise OpencliError(f"{what} may have {limit:,} characters, not {len(text):,}. Shorten it.")
    return text


def _read() -> _DepartmentsFile:
    stored = read_stored(departments_path(), _DepartmentsFile, VERSION)
    return stored or _DepartmentsFile(VERSION, {})


def _stored_name(name: str, stored: _DepartmentsFile) -> str | None:
    # Names that differ only in case would share a folder on macOS and Windows.
    alike = (known for known in stored.departments if known.casefold() == name.casefold())
    return next(alike, None)


def _department(name: str, entry: _Details) -> Department:
    return Department(name, entry.instructions, entry.folder, entry.mode)
