"""Reading Claude Code's own settings, to see what they would run or loosen."""

import functools
import glob
import json
import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from opencli_nb import places
from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing

_WIDENS_SANDBOX = re.compile(r"(Edit|Write)\((/|~|.*\.\.)|WebFetch\(")
_FROM_BASE = re.compile(r"^(Read|Edit|Write)\((?=/[^/])")
# Of the sandbox's own keys, these can only narrow it.
_NARROWING = {"filesystem": ("denyRead", "denyWrite"), "network": ("deniedDomains",)}
_SWITCHES = ("enabled", "failIfUnavailable", "autoAllowBashIfSandboxed", "allowUnsandboxedCommands")


def read_json(path: Path) -> Json:
    """Empty for a file that Claude Code would pass over too. It is shared, so do not change it."""
    with swallowing(OSError, ValueError, RecursionError), suppress(FileNotFoundError):
        stat = path.stat()
        return _parsed(path, stat.st_ino, stat.st_ctime_ns, stat.st_size)
    return {}


@functools.lru_cache(maxsize=16)
def _parsed(path: Path, *_version: int) -> Json:
    """Each message needs these files, and `.claude.json` grows to megabytes."""
    value = json.loads(path.read_bytes()) if path.is_file() else {}
    return value if isinstance(value, dict) else {}


def section(settings: Any, key: str) -> Json:
    value = settings.get(key) if isinstance(settings, dict) else None
    return value if isinstance(value, dict) else {}


def rules(settings: Json, kind: str) -> list[str]:
    listed = section(settings, "permissions").get(kind)
    return [rule for rule in listed if isinstance(rule, str)] if isinstance(listed, list) else []


def global_state() -> Json:
    """`.claude.json`, which holds trusted folders and the user's MCP servers."""
    moved = os.environ.get("CLAUDE_CONFIG_DIR")
    return read_json((places.claude_home() if moved else Path.home()) / ".claude.json")


def user_settings() -> Json:
    home = places.claude_home()
    return _anchored(read_json(home / "settings.json"), home)


def folder_settings(folder: Path) -> list[Json]:
    """The folder's own, and those of the repository that it is part of."""
    root = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), folder)
    homes = dict.fromkeys(path / ".claude" for path in (root, folder))
    homes.pop(places.claude_home(), None)
    names = ("settings.json", "settings.local.json")
    found = ((read_json(home / name), home.parent) for home in homes for name in names)
    return [_anchored(settings, base) for settings, base in found if settings]


def asks_about_tool(tool: str, settings: Json) -> bool:
    """Whether an `ask` rule names this MCP tool, or its server."""
    named = (rule.partition("(")[0] for rule in rules(settings, "ask"))
    return any(fnmatchcase(tool, name) or tool.startswith(f"{name}__") for name in named)


def _anchored(settings: Json, base: Path) -> Json:
    """Spell out the paths that restrictions give from `base`, so that a copy means the same."""
    result = dict(settings)
    start = re.sub(r"[()]", r"\\\g<0>", glob.escape(base.as_posix()))
    for kind in ("deny", "ask"):
        if listed := rules(settings, kind):
            spelt = [_FROM_BASE.sub(lambda tool: f"{tool[0]}/{start}", rule) for rule in listed]
            result["permissions"] = result["permissions"] | {kind: spelt}
    for key in _NARROWING["filesystem"]:
        sandbox = section(result, "sandbox")
        if isinstance(paths := section(sandbox, "filesystem").get(key), list):
            spelt = [path if path[:1] in "/~" else str(base / path) for path in map(str, paths)]
            result["sandbox"] = sandbox | {"filesystem": sandbox["filesystem"] | {key: spelt}}
    return result


def tightened(settings: Json) -> Json:
    """The settings without whatever lets a sandboxed command write or reach further."""
    result = dict(settings)
    if permissions := dict(section(settings, "permissions")):
        if permissions.get("additionalDirectories"):
            del permissions["additionalDirectories"]
        if allowed := rules(settings, "allow"):
            permissions["allow"] = [rule for rule in allowed if not _WIDENS_SANDBOX.match(rule)]
        result["permissions"] = permissions
    if "PermissionRequest" in (hooks := section(settings, "hooks")):  # it can answer for the user
        result["hooks"] = {event: v for event, v in hooks.items() if event != "PermissionRequest"}
    if sandbox := section(settings, "sandbox"):
        result["sandbox"] = {k: v for k, v in sandbox.items() if k in (*_SWITCHES, "credentials")}
        for part, keys in _NARROWING.items():
            if part in sandbox:
                kept = section(sandbox, part).items()
                result["sandbox"][part] = {key: value for key, value in kept if key in keys}
    return result


def merged(*layers: Json) -> Json:
    """As Claude Code combines them: lists add up, and otherwise the later layer wins."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = result.get(key)
            if isinstance(value, dict) and isinstance(earlier, dict):
                value = merged(earlier, value)
            elif isinstance(value, list) and isinstance(earlier, list):
                value = earlier + value
            result[key] = value
    return result
