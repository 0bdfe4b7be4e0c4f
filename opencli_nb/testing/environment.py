"""An environment in which `claude` can find no real login, bill or transcript."""

from __future__ import annotations

import os
import sys
from pathlib import Path

_KEPT = ("CI", "CHROMIUM")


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
