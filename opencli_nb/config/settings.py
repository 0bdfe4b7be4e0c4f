"""The settings file: TOML that people may edit."""

from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from opencli_nb import places
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError
from opencli_nb.files import write_atomically
from opencli_nb.stored import lock_for, refuse_newer

VERSION = 1
LARGEST_FILE = 1_000_000
Positive = Annotated[float, Meta(gt=0, le=1e9), "a number above zero, without quotes"]
_ANY_MODE = "one of " + ", ".join(f'"{mode}"' for mode in get_args(Mode))
_PRICE_TABLES = "a table of numbers for each model (put other settings above it)"


class Settings(Struct, kw_only=True, forbid_unknown_fields=True):
    """Each type ends with what a person is told to write, should they get it wrong."""

    version: Annotated[int, "1"] = VERSION
    folder: Annotated[str | None, "a path in quotes"] = None
    mode: Annotated[Mode, _ANY_MODE] = "ask"
    claude: Annotated[str | None, "a path in quotes"] = None
    idle_minutes: Positive = 10
    dashboard_days: Positive = 30
    archive: Annotated[bool, "true or false, without quotes"] = False
    prices: Annotated[dict[str, dict[str, float]], _PRICE_TABLES] = {}
    redact: Annotated[list[str], "a list of patterns in quotes"] = []
    trusted_folders: Annotated[list[str], "a list of paths in quotes"] = []
    secrets: Annotated[list[str], "a list of names of variables, and paths, in quotes"] = []


def settings_path() -> Path:
    return places.state_home() / "settings.toml"


def load_settings() -> Settings:
    return _parse(_read())


def standing_secrets(settings: Settings) -> list[str]:
    from opencli_nb.agent.hidden import check_secrets  # slow to import, and tables never ask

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
    if not text:
        return Settings()
    import tomllib  # slow to import, and many have no settings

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
        from difflib import get_close_matches

        close = get_close_matches(key.lower(), Settings.__struct_fields__, 1)
        known = ", ".join(Settings.__struct_fields__)
        way_out = f"Did you mean `{close[0]}`?" if close else f"The settings are: {known}."
        return f"There is no setting `{key}`. {way_out}"
    try:
        msgspec.convert({key: value}, Settings)
    except msgspec.ValidationError:
        expected = get_args(get_type_hints(Settings, include_extras=True)[key])[-1]
        return f"`{key}` must be {expected}, not {value!r:.120}."
    return ""
