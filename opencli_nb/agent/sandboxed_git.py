"""Runs git so that it overlooks the sandbox's placeholders.

Each is a device in there. `git status` would list them as new files, and `git add -A` would fail.
This runs in the Linux sandbox, as a script: `sandboxed_git.py [git's arguments]`.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def _before_the_subcommand(arguments: list[str]) -> list[str]:
    """These options choose the repository and its settings."""
    count = 0
    while count < len(arguments) and arguments[count].startswith("-"):
        count += 2 if arguments[count] in _OPTIONS_WITH_A_VALUE else 1
    return arguments[:count]


def _ask_git(*arguments: str) -> bytes:
    answer = subprocess.run(["git", *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    return answer.stdout.removesuffix(b"\n")


def _placeholder_patterns(top: bytes) -> list[bytes]:
    patterns = []
    for mount in Path("/proc/self/mountinfo").read_bytes().splitlines():
        source, escaped = mount.split(b" ")[3:5]
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped)
        if source == b"/null" and point.startswith(top + b"/"):
            patterns.append(re.sub(rb"[*?[\\]", rb"\\\g<0>", point.removeprefix(top)))
    return patterns


def _users_patterns(options: list[str]) -> bytes:
    """Git takes one such file, so ours has to hold theirs."""
    named = os.fsdecode(_ask_git(*options, "config", "--path", "core.excludesFile"))
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    try:
        return Path(named or usual).read_bytes()
    except OSError:  # git goes on without it too
        return b""


def _run_git(arguments: list[str]) -> int:
    options = _before_the_subcommand(arguments)
    rest = arguments[len(options) :]
    top = _ask_git(*options, "rev-parse", "--show-toplevel") if rest else b""
    patterns = _placeholder_patterns(top) if top else []
    if not patterns:
        return subprocess.call(["git", *arguments], close_fds=False)
    with tempfile.NamedTemporaryFile(buffering=0) as ignored:
        ignored.write(b"\n".join([_users_patterns(options), *patterns]))
        setting = f"core.excludesFile={ignored.name}"
        return subprocess.call(["git", *options, "-c", setting, *rest], close_fds=False)


if __name__ == "__main__":
    code = _run_git(sys.argv[1:])
    sys.exit(code if code >= 0 else 128 - code)
