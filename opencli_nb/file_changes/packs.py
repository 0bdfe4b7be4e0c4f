"""Many files' content in a few large files, which are much quicker to write than one each."""

from functools import cached_property
from pathlib import Path

import msgspec

from opencli_nb.file_changes.versions import content_id, content_of
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing

Places = dict[str, tuple[int, int, int]]  # by content id: the part, the offset and the size


class Pack:
    """Written once, and then only read."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def part(self, number: int) -> Path:
        return self.path / f"part-{number}"

    def finish(self, places: Places) -> None:
        """Call it once the parts are written."""
        write_atomically(self.path / "places.json", msgspec.json.encode(places))

    def has(self, version: str) -> bool:
        return content_of(version) in self._places and self.path.exists()

    def get(self, version: str) -> bytes | None:
        """The content of that id or version, if it is here and intact."""
        name = content_of(version)
        with swallowing(OSError, KeyError):
            number, offset, size = self._places[name]
            with self.part(number).open("rb") as part:
                part.seek(offset)
                content = part.read(size)
            if content_id(content) == name:
                return content
        return None

    @cached_property
    def _places(self) -> Places:
        with swallowing(OSError, msgspec.DecodeError):
            return msgspec.json.decode((self.path / "places.json").read_bytes(), type=Places)
        return {}
