"""Where things live. Each is looked up on every call, so a changed environment counts."""

import os
from pathlib import Path

from opencli_nb.files import home_expanded

COPIES_ENDING = "-copies"


def claude_home() -> Path:
    """Claude Code's config directory."""
    return home_expanded(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def is_plan_file(path: str | Path, start: str | Path = "") -> bool:
    """Claude Code has the model write its plan there. That is no change to the user's files."""
    if "plans/" not in str(path):  # quickly, as the tables ask about every edit
        return False
    plans = claude_home() / "plans"
    return Path(start, path).parent in (plans, plans.resolve())


def state_home() -> Path:
    """Settings, saved chats and all else that cannot be rebuilt."""
    return home_expanded(os.environ.get("OPENCLI_NB_HOME") or "~/.opencli/nb")


def ledgers_home() -> Path:
    """What running turns have changed so far."""
    return state_home() / "unfinished"


def copies_home() -> Path:
    """Where attempts work. It lies beside `state_home`, as no agent may read or write in that."""
    state = Path(os.path.realpath(state_home()))
    return state.with_name(state.name + COPIES_ENDING)


def cache_home() -> Path:
    """What can be rebuilt."""
    import platformdirs  # slow to import, and workers never ask

    return Path(os.environ.get("OPENCLI_NB_CACHE") or platformdirs.user_cache_path("opencli-nb"))


def default_workspace() -> Path:
    """Where JupyterLab opens, and where chats work when no other folder will do."""
    return home_expanded(os.environ.get("OPENCLI_NB_WORKSPACE") or "~/.opencli/workspace")


def shipped(name: str) -> Path:
    """`widgets` or `notebooks`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def in_demo() -> bool:
    """Whether the launcher put a scripted model in Claude's place."""
    return os.environ.get("OPENCLI_NB_DEMO") == "1"
