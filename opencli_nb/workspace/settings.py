"""The settings file: TOML that people may edit."""

from __future__ import annotations

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from opencli_nb import places
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically

VERSION = 1
Positive = Annotated[float, Meta(gt=0)]


class Settings(Struct, kw_only=True, forbid_unknown_fields=True):
    version: int = VERSION
    folder: str | None = None
    mode: Mode = "ask"
    claude: str | None = None
    idle_minutes: Positive = 10
    dashboard_days: Positive = 30
    archive: bool = False
    prices: dict[str, dict[str, float]] = {}
    redact: list[str] = []
    trusted_folders: list[str] = []


def settings_path() -> Path:
    return places.state_home() / "settings.toml"


def load_settings() -> Settings:
    return _parse(_read())


def save_settings(**values: Any) -> Settings:
    """Change some keys, keeping the user's comments. None puts a key back to its default."""
    import tomlkit
    from filelock import FileLock

    path = settings_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_suffix(".lock")):
        text = _read()
        _parse(text)
        document = tomlkit.parse(text)
        for key, value in {"version": VERSION, **values}.items():
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value
        settings = _parse(text := tomlkit.dumps(document))
        write_atomically(path.resolve(), text)
    return settings


def _read() -> str:
    path = settings_path()
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise OpencliError(f"Cannot read {path} as UTF-8 text: {error}") from error


def _parse(text: str) -> Settings:
    path = settings_path()
    try:
        values = tomllib.loads(text)
        if isinstance(version := values.get("version"), int) and version > VERSION:
            raise OpencliError(f"{path} is from a newer opencli-nb. Upgrade to use it.")
        return msgspec.convert(values, Settings)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise OpencliError(f"{path} has a mistake: {error}. Correct or remove that line.") from None
