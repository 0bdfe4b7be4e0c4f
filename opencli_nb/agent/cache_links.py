"""Shows the user's downloads in a private cache: real folders, with a link for each file.

It runs in the sandbox, as a script: `cache_links.py THEIRS OURS [THEIRS OURS ...]`. Tools then find
a model that is there already, and can lock it or add another beside it.
"""

import os
import sys
from collections import deque
from contextlib import suppress
from pathlib import Path

# A folder that would take a tool past its number is linked whole, and so stays read-only.
LINKS_FOR_EACH_TOOL = 200
_LINKS_FOR_MODELS = 5000
_HOLD_MODELS = ("datasets", "hub", "huggingface", "kagglehub", "torch")
# Large, or rewritten in place, and quick to make again.
_NOT_WORTH_SHOWING = frozenset(
    """
    black chromium fontconfig go-build google-chrome jedi matplotlib mesa_shader_cache mozilla
    opencli-nb pip pnpm thumbnails uv yarn
    """.split()
)


def show(theirs: Path, ours: Path) -> None:
    ours.mkdir(exist_ok=True)
    for tool in _entries(theirs):
        if tool.name not in _NOT_WORTH_SHOWING:
            _show_tool(tool, ours / tool.name)


def _show_tool(theirs: Path, ours: Path) -> None:
    left = _LINKS_FOR_MODELS if theirs.name in _HOLD_MODELS else LINKS_FOR_EACH_TOOL
    waiting = deque([(theirs, ours)])
    while waiting:
        source, target = waiting.popleft()
        with suppress(OSError):  # it is there already, or cannot be read
            inside = _entries(source)
            if source.is_dir() and len(inside) <= left and not target.is_symlink():
                target.mkdir(exist_ok=True)
                left -= len(inside)
                waiting += [(entry, target / entry.name) for entry in inside]
            elif source.parent.name == "refs":  # Hugging Face rewrites these short files in place
                target.write_bytes(source.read_bytes())
            elif source.suffix != ".lock":
                target.symlink_to(source)


def _entries(folder: Path) -> list[Path]:
    if not folder.is_dir() or not os.access(folder, os.R_OK):
        return []
    return list(folder.iterdir())


if __name__ == "__main__":
    for pair in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        show(*map(Path, pair))
