"""The settings file: TOML that people may edit."""

from __future__ import annotations

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from opencli_nb import places
from opencli_nb.agent.hidden import check_secrets
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.stored import lock_for, refuse_newer

VERSION = 1
LARGEST_FILE = 1_000_000
Positive = Annotated[float, Meta(gt=0, le=1e9)]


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
    secrets: list[str] = []


_EXPECTED = {
    "version": "1",
    "folder": "a path in quotes",
    "mode": "one of " + ", ".join(f'"{mode}"' for mode in get_args(Mode)),
    "claude": "a path in quotes",
    "idle_minutes": "a number above zero, without quotes",
    "dashboard_days": "a number above zero, without quotes",
    "archive": "true or false, without quotes",
    "prices": "a table of numbers for each model (put other settings above it)",
    "redact": "a list of patterns in quotes",
    "trusted_folders": "a list of paths in quotes",
    "secrets": "a list of names of variables, and paths, in quotes",
}


def settings_path() -> Path:
    return places.state_home() / "settings.toml"


def load_settings() -> Settings:
    return _parse(_read())


def standing_secrets(settings: Settings) -> list[str]:
    try:
        return check_secrets(settings.secrets)
    except OpencliError as error:
        raise OpencliError(f"{settings_path()} has a mistake. {error}") from None


def save_settings(**values: Any) -> Settings:
    """Change some keys, keeping the user's comments. None puts a key back to its default."""
    import tomlkit  # slow to import, and only writing needs it

    path = settings_path()
    with lock_for(path):
        text = _read()
        _parse(text)
        document = tomlkit.parse(text)
        for key, value in {"version": VERSION, **values}.items():
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value
        text = tomlkit.dumps(document)
        settings = _parse(text)
        write_atomically(path.resolve(), text)
    return settings


def _read() -> str:
    path = settings_path()
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise OpencliError(f"{path} is over 1 MB, which no settings need. Move it away.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError) as error:
        raise OpencliError(f"Cannot read {path} as UTF-8 text: {error}") from error


def _parse(text: str) -> Settings:
    path = settings_path()
    try:
        values = tomllib.loads(text + "\n")  # else a mistake in the last line gets no number
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OpencliError(f"{path} has a mistake: {error}. Correct or remove that line.") from None
    if isinstance(values.get("version"), int):
        refuse_newer(values["version"], VERSION, path)
    try:
        return msgspec.convert(values, Settings)
    except msgspec.ValidationError:
        mistakes = " ".join(filter(None, (_mistake(key, value) for key, value in values.items())))
        raise OpencliError(f"{path} has a mistake. {mistakes}") from None


def _mistake(key: str, value: object) -> str:
    if key not in Settings.__struct_fields__:
        close = get_close_matches(key.lower(), Settings.__struct_fields__, 1)
        known = ", ".join(Settings.__struct_fields__)
        way_out = f"Did you mean `{close[0]}`?" if close else f"The settings are: {known}."
        return f"There is no setting `{key}`. {way_out}"
    try:
        msgspec.convert({key: value}, Settings)
    except msgspec.ValidationError:
        return f"`{key}` must be {_EXPECTED.get(key, 'of another kind')}, not {value!r:.120}."
    return ""
