"""The settings, as the page shows and changes them. Every call blocks."""

from pathlib import Path

from opencli_nb.agent.discovery import find_claude, sign_in
from opencli_nb.agent.modes import DESCRIPTIONS, check_mode
from opencli_nb.config.folders import absolute, default_folder
from opencli_nb.config.settings import load_settings, save_settings, settings_path
from opencli_nb.errors import OpencliError
from opencli_nb.views.dashboard.protocol import FoundClaude, SettingKey, SettingsForm


def settings_form() -> SettingsForm:
    form = SettingsForm(str(settings_path()), DESCRIPTIONS, values={})
    try:
        settings = load_settings()
    except OpencliError as error:
        form.problem = str(error)
        return form
    form.values = {
        "folder": settings.folder or "",
        "mode": settings.mode,
        "dashboard_days": f"{settings.dashboard_days:.15g}",
        "claude": settings.claude or "",
    }
    if not settings.folder:
        form.usual_folder = str(default_folder())
    return form


def change_setting(key: SettingKey, typed: str) -> None:
    text = typed.strip()
    value: object = text or None
    if key == "folder" and text:
        folder = absolute(text)
        if not folder.is_dir():
            raise OpencliError(f"{folder} is not a folder. Make it first, or choose another.")
        # Kept whole, as other kernels have other current directories.
        value = text if text.startswith("~") else str(Path(text).absolute())
    elif key == "mode":
        check_mode(text)
    elif key == "dashboard_days" and text:
        if not text.isdecimal() or not int(text):
            raise OpencliError("The number of days must be a whole number above zero.")
        value = int(text)
    elif key == "claude" and text:
        find_claude(text)
    save_settings(**{key: value})


def found_claude(*, again: bool) -> FoundClaude:
    claude = find_claude(load_settings().claude, again=again)
    account = sign_in(claude)
    facts = {
        "Version": claude.version,
        "Path": str(claude.path),
        "Found": claude.source,
        "Signed in": account.how,
    }
    return FoundClaude(facts, [text for text in (*claude.passed_over, account.warning) if text])
