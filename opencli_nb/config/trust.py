"""Whether a folder's own hooks and MCP servers may run. Claude Code asks only in a terminal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opencli_nb import places
from opencli_nb.agent.claude_settings import folder_settings, global_state, read_json, section
from opencli_nb.agent.copied_folders import original_of
from opencli_nb.config.folders import absolute
from opencli_nb.config.settings import load_settings, save_settings


def is_trusted(folder: Path) -> bool:
    """Trust, given here or in Claude Code, covers subfolders and attempts' copies."""
    folder = original_of(folder) or folder
    ours = {absolute(path) for path in load_settings().trusted_folders}
    projects = section(global_state(), "projects")
    return any(
        path in ours or section(projects, path.as_posix()).get("hasTrustDialogAccepted") is True
        for path in (folder, *folder.parents)
    )


def trust(folder: Path) -> None:
    folder = original_of(folder) or folder
    trusted = load_settings().trusted_folders
    if str(folder) not in trusted:
        save_settings(trusted_folders=[*trusted, str(folder)])


def kept_off(folder: Path) -> list[str]:
    """What trusting the folder would switch on, one line each."""
    return [] if is_trusted(folder) else list(dict.fromkeys(_programs(folder)))


def _programs(folder: Path) -> Iterator[str]:
    for settings in folder_settings(folder):
        for event, hooks in section(settings, "hooks").items():
            yield from (f"Hook {event}: {command}" for command in _commands(hooks))
        for key, value in settings.items():
            if key in ("env", "enabledPlugins") and isinstance(value, dict):
                yield from (f"Setting {key}: {name} = {item}" for name, item in value.items())
            elif key not in ("hooks", "$schema", "permissions"):
                yield f"Setting {key}: {value}"
        if allowed := section(settings, "permissions").get("allow"):
            yield f"Allow rules: {allowed}"
    for place in (folder, *folder.parents):
        for name, server in section(read_json(place / ".mcp.json"), "mcpServers").items():
            yield from (f"MCP server {name}: {command}" for command in _commands(server))
    if folder / ".claude" != places.claude_home():
        for kind in ("skills", "agents", "commands"):  # each can bring hooks and commands
            if names := sorted(path.stem for path in (folder / ".claude" / kind).glob("[!.]*")):
                yield f"Its {kind}: {', '.join(names)}"


def _commands(value: Any) -> Iterator[str]:
    match value:
        case {"command": command, "args": list(arguments)}:
            yield " ".join(map(str, [command, *arguments]))
        case {"command": command} | {"url": command} | {"prompt": command}:
            yield str(command)
        case {"hooks": list(items)} | list(items):
            for item in items:
                yield from _commands(item)
