"""How the product's own runs differ from a person's chat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opencli_nb.agent.python_tools import PythonTool


@dataclass(frozen=True, kw_only=True)
class Profile:
    background: bool = False  # not saved, not snapshotted, not listed in the dashboard
    system_prompt: str | None = None  # replaces Claude Code's own
    builtin_tools: Sequence[str] | None = None
    disallowed_tools: Sequence[str] = ()
    connectors: bool = True  # the user's MCP servers
    user_context: bool = True  # CLAUDE.md, skills and hooks
    verbatim: bool = False  # `@path` and `/commands` are plain text
    python_tools: Sequence[PythonTool] = ()
    allowed_tools: Sequence[str] = ()  # exact names that run unasked in any mode
    only_allowed_tools: bool = False
    read_only: Sequence[Path] = ()  # parts of the folder that count as beyond it
    in_one_turn: bool = False  # nothing works on in the background once a turn is over
    separate_turns: bool = False  # each turn is a conversation of its own, in one kept process
