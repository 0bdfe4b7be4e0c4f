"""The settings pane's side in the kernel. Every call blocks."""

from __future__ import annotations

from pathlib import Path

from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.modes import DESCRIPTIONS, check_mode
from opencli_nb.config.folders import default_folder
from opencli_nb.config.settings import load_settings, save_settings, settings_path
from opencli_nb.conversation.model import Json
from opencli_nb.errors import OpencliError


def describe_settings(_: Json) -> Json:
    described: Json = {"path": str(settings_path()), "modes": DESCRIPTIONS}
    try:
        settings = load_settings()
    except OpencliError as error:
        return described | {"problem": str(error)}
    return described | {
        "folder": settings.folder or "",
        "usual_folder": "" if settings.folder else str(default_folder()),
        "mode": settings.mode,
        "dashboard_days": settings.dashboard_days,
        "claude": settings.claude or "",
    }


def change_setting(data: Json) -> Json:
    key, text = data["key"], data["value"].strip()
    value: object = text or None
    if key == "folder" and text:
        # Kept whole, as other kernels have other current directories.
        folder = Path(text).expanduser().absolute()
        if not folder.is_dir():
            raise OpencliError(f"{folder} is not a folder. Make it first, or choose another.")
        value = text if text.startswith("~") else str(folder)
    elif key == "mode":
        check_mode(text)
    elif key == "dashboard_days" and text:
        if not text.isdecimal() or not int(text):
            raise OpencliError("The number of days must be a whole number above zero.")
        value = int(text)
    elif key == "claude" and text:
        find_claude(text)
    save_settings(**{key: value})
    return describe_settings(data)


def describe_claude(data: Json) -> Json:
    try:
        claude = find_claude(load_settings().claude, again=data["again"])
        account = sign_in(claude)
    except OpencliError as error:
        return {"problem": str(error)}
    return {
        "path": str(claude.path),
        "version": claude.version,
        "source": claude.source,
        "account": account.how,
        "warnings": [*claude.passed_over, *filter(None, [account.warning])],
    }
