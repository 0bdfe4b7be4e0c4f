"""Taking the folder's own path out of what is recorded, and putting another in its place."""

import os
import re
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")
FOLDER = "${OPENCLI_FOLDER}"
_FOLDER = FOLDER.encode()
_HOME = b"${OPENCLI_HOME}"
_INSIDE_A_NAME = re.compile(rb"(?<!\\)[\w.+~-]\Z")  # but a path may follow JSON's \n


def portable_bytes(content: bytes, folder: Path | str) -> bytes:
    """Binary content stays as it is: it may count its own bytes."""
    return content if b"\0" in content else _without(content, str(folder).encode())


def local_bytes(content: bytes, folder: Path | str) -> bytes:
    return content.replace(_FOLDER, str(folder).encode())


def portable(value: T, folder: Path | str) -> T:
    """A copy of a struct or JSON value with a placeholder where `folder` was."""
    return _decode(_without(msgspec.json.encode(value), _in_json(folder)), value)


def portable_answer(text: str) -> str:
    """The home folder would be masked, and a masked answer cannot stand in for the real one."""
    return _without(text.encode(), os.fsencode(Path.home()), _HOME).decode()


def local(value: T, folder: Path | str) -> T:
    """With the folder `.`, the copy names no place on this machine."""
    home = "~" if folder == "." else Path.home()
    content = msgspec.json.encode(value).replace(_FOLDER, _in_json(folder))
    return _decode(content.replace(_HOME, _in_json(home)), value)


def _without(content: bytes, folder: bytes, placeholder: bytes = _FOLDER) -> bytes:
    if len(folder) < 2 or folder not in content:
        return content

    def replacement(match: re.Match[bytes]) -> bytes:
        at = match.start()
        return match[0] if _INSIDE_A_NAME.search(content, max(at - 1, 0), at) else placeholder

    return re.sub(re.escape(folder) + rb"(?![\w+-]|\.\w)", replacement, content)


def _in_json(folder: Path | str) -> bytes:
    return msgspec.json.encode(str(folder))[1:-1]


def _decode(content: bytes, like: T) -> T:
    return msgspec.json.decode(content, type=type(like))
