"""What a transcript's path and status say. Kept light, as every worker imports it."""

import os
import re
from collections.abc import Callable
from operator import attrgetter

SUFFIX = ".jsonl"
AGENT_PREFIX = "agent-"
SUBAGENTS = "subagents"
LONGEST_PROJECT_NAME = 200
DESKTOP_FOLDER = "local-agent-mode-sessions"
DESKTOP_SOURCE = "desktop"

Signature = tuple[int, int, int, int]
SIZE, MODIFIED, CHANGED = range(3)  # places in a signature; times are in nanoseconds
signature: Callable[[os.stat_result], Signature] = attrgetter(
    "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


def is_conversation(file_name: str) -> bool:
    return file_name.endswith(SUFFIX) and not file_name.startswith(AGENT_PREFIX)


def project_name(cwd: str) -> str:
    """Of the folder in `projects/` for the conversations that start in `cwd`."""
    return re.sub("[^A-Za-z0-9]", "-", cwd)[:LONGEST_PROJECT_NAME]


def outputs_folder(transcript: str) -> str:
    """Where a conversation's large outputs are kept, with those of its subagents."""
    return f"{transcript.removesuffix(SUFFIX)}{os.sep}tool-results"


def is_of_desktop(path: str) -> bool:
    return f"{os.sep}{DESKTOP_FOLDER}{os.sep}" in path


def owner_of(path: str) -> tuple[str, str]:
    """A file's session and subagent ids. Only a conversation's own folder names the session."""
    folder, _, name = path.removesuffix(SUFFIX).rpartition(os.sep)
    if not name.startswith(AGENT_PREFIX):
        return name, ""
    in_projects = folder.rpartition(f"{os.sep}projects{os.sep}")[2]
    above, found, _ = f"{in_projects}{os.sep}".partition(f"{os.sep}{SUBAGENTS}{os.sep}")
    session_id = above.partition(os.sep)[2] if found else ""
    return session_id, name.removeprefix(AGENT_PREFIX)
