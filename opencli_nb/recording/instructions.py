"""The instruction files that Claude Code reads in a folder without being asked."""

from __future__ import annotations

import os
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent.instructions import INSTRUCTION_NAMES
from opencli_nb.recording.mentions import at_paths, place_of, read_small

_MOST_FILES = 200


def instruction_files(folder: Path) -> list[Path]:
    """Those of the folder, of each folder above it and of the user, and what they name with `@`."""
    wanted = [place / name for place in (folder, *folder.parents) for name in INSTRUCTION_NAMES]
    wanted += [places.claude_home() / "CLAUDE.md", places.claude_home() / "rules"]
    found = [path for path in dict.fromkeys(wanted) if os.path.exists(path)]  # noqa: PTH110 - never raises
    for file in found:  # which grows meanwhile
        if file.suffix != ".md":
            continue
        for word in at_paths(read_small(file)):
            named = place_of(word, file.parent)
            if named not in found and len(found) < _MOST_FILES and os.path.isfile(named):  # noqa: PTH113
                found.append(named)
    return found
