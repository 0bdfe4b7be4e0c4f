"""The entry that has systemd or launchd keep the service running."""

import os
import plistlib
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from opencli_nb.chat.remote.service import spelt_out_homes
from opencli_nb.errors import OpencliError

_LABEL = "opencli-nb.service"
# Nothing secret: an entry is a plain file. The rest of a login is in Claude Code's own settings.
_COPIED = ("PATH", "LANG", "TZ", "OPENCLI_NB_CACHE", "OPENCLI_NB_WORKSPACE")
_UNIT = """\
[Unit]
Description=opencli-nb: duties and detached chats

[Service]
ExecStart={command}
{variables}
Restart=on-failure
RestartSec=10

[Install]
WantedBy=default.target
"""


@dataclass(frozen=True)
class Entry:
    path: Path
    content: bytes
    start: list[list[str]]  # the commands that put it in force
    remove: str  # and a line that takes it away again
    advice: str = ""


def entry_for(platform: str) -> Entry:
    command = [sys.executable, "-P", "-m", "opencli_nb.cli", "service", "run"]
    variables = {name: os.environ[name] for name in _COPIED if name in os.environ}
    variables |= spelt_out_homes()
    if platform == "darwin":
        return _launch_agent(command, variables)
    if platform == "linux":
        return _systemd_unit(command, variables)
    raise OpencliError("`install` knows systemd and launchd. Have `service run` kept running.")


def _systemd_unit(command: list[str], variables: dict[str, str]) -> Entry:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    path = config / "systemd/user" / _LABEL
    unit = _UNIT.format(
        command=" ".join(map(_quoted, command)),
        variables="\n".join(f"Environment={_quoted(f'{k}={v}')}" for k, v in variables.items()),
    )
    systemctl = ["systemctl", "--user"]
    return Entry(
        path,
        os.fsencode(unit),
        start=[[*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", _LABEL]],
        remove=f"systemctl --user disable --now {_LABEL} && rm {shlex.quote(str(path))}",
        advice="Run `loginctl enable-linger` to keep it going while you are logged out.",
    )


def _quoted(word: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%")):
        word = word.replace(plain, escaped)
    return f'"{word}"'


def _launch_agent(command: list[str], variables: dict[str, str]) -> Entry:
    path = Path.home() / "Library/LaunchAgents" / f"{_LABEL}.plist"
    agent = {
        "Label": _LABEL,
        "ProgramArguments": command,
        "EnvironmentVariables": variables,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    domain = f"gui/{os.getuid()}"
    return Entry(
        path,
        plistlib.dumps(agent),
        start=[["launchctl", "bootstrap", domain, str(path)]],
        remove=f"launchctl bootout {domain}/{_LABEL} && rm {shlex.quote(str(path))}",
    )
