"""The user's MCP servers, as Claude Code's files define them."""

import re
from collections.abc import Sequence
from pathlib import Path

from opencli_nb.agent.claude_settings import global_state, merged, read_json, section
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError


def defined_connectors(folder: Path, *, trusted: bool) -> Json:
    """By name. Those of plugins and of claude.ai are in none of these files."""
    state = global_state()
    holders = [state, section(section(state, "projects"), folder.as_posix())]
    if trusted:
        holders.append(read_json(folder / ".mcp.json"))
    return merged(*(section(holder, "mcpServers") for holder in holders))


def named_connectors(names: Sequence[str], folder: Path, *, trusted: bool) -> Json:
    defined = defined_connectors(folder, trusted=trusted)
    for name in names:
        if name in defined:
            continue
        if name in defined_connectors(folder, trusted=True):
            raise OpencliError(
                f"The connector {name!r} is defined by {folder}, which is not trusted. "
                "Add that folder to `trusted_folders` in the settings."
            )
        others = f" There are: {', '.join(defined)}." if defined else ""
        raise OpencliError(
            f"No connector is called {name!r}.{others} Add it with `claude mcp add --scope user`. "
            "Those of plugins and of claude.ai cannot be named."
        )
    return {name: defined[name] for name in names}


def spelled(name: str) -> str:
    """A server's or a tool's name as it stands in `mcp__server__tool`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)
