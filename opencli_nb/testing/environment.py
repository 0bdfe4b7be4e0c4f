"""An environment in which `claude` can find no real login, bill or transcript."""

import json
import os
import sys
from pathlib import Path

from opencli_nb.files import write_atomically

_KEPT = ("CI", "CHROMIUM")


def skip_first_run_questions(folder: Path, config_folder: Path) -> None:
    """Let a terminal's `claude` start straight away in `folder`, with the scripted model's key."""
    answers = {
        "hasCompletedOnboarding": True,
        "projects": {str(folder): {"hasTrustDialogAccepted": True}},
        "customApiKeyResponses": {"approved": [os.environ["ANTHROPIC_API_KEY"][-20:]]},
    }
    write_atomically(config_folder / ".claude.json", json.dumps(answers))


def scratch_environment(home: Path) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _KEPT if name in os.environ},
        "HOME": str(home),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
