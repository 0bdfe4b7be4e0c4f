"""The versions of all paths in a folder, as cheap to keep and compare as the changes are few."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec import Struct, field

from opencli_nb.file_changes.versions import Files

T = TypeVar("T")
_SHARE_OF_CHANGES = 50  # beyond one for so many paths, they go into a new base


class Survey(Struct, kw_only=True):
    """Neither dictionary is ever changed, so surveys share them."""

    base: Files = field(default_factory=dict, name="files")
    changes: dict[str, str | None] = {}  # None for a path that has gone

    def get(self, path: str) -> str | None:
        return self.changes[path] if path in self.changes else self.base.get(path)

    def __contains__(self, path: str) -> bool:
        return self.get(path) is not None

    def whole(self) -> Files:
        """The result is the caller's."""
        return updated(self.base, self.changes)

    def with_changes(self, changes: Mapping[str, str | None]) -> "Survey":
        return Survey(base=self.base, changes={**self.changes, **changes})

    def compacted(self) -> "Survey":
        has_many = len(self.changes) * _SHARE_OF_CHANGES > len(self.base)
        return Survey(base=self.whole()) if has_many else self

    def differing(self, other: "Survey") -> set[str]:
        paths: Iterable[str] = self.changes.keys() | other.changes.keys()
        if self.base is not other.base:
            paths = {*paths, *(path for path, _ in self.base.items() ^ other.base.items())}
        return {path for path in paths if self.get(path) != other.get(path)}


def updated(files: Files, changes: Mapping[str, str | None]) -> Files:
    result = files.copy()
    apply_changes(result, changes)
    return result


def apply_changes(values: dict[str, T], changes: Mapping[str, T | None]) -> None:
    for path, value in changes.items():
        if value is None:
            values.pop(path, None)
        else:
            values[path] = value
