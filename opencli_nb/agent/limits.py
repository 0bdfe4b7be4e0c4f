"""What an agent is held to, besides its mode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Specialist:
    """An agent for one narrow job, with none of Claude Code's tools, instructions or hooks."""

    system_prompt: str
    usable_tools: Sequence[str] = ()  # of connectors; these run unasked, and no other does
    hidden_tools: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget_usd: float | None = None
    read_only: Sequence[Path] = ()  # parts of the folder that count as beyond it
    connectors: bool = True  # the user's MCP servers
    in_one_turn: bool = False  # nothing works on in the background once a turn is over
    specialist: Specialist | None = None
