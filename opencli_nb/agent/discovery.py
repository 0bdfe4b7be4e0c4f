"""Which `claude` to run, and how it is signed in."""

import importlib.util
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.agent.claude_settings import section, user_settings
from opencli_nb.errors import AgentError
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing

OLDEST_VERSION = (2, 1, 358)
SECONDS_TO_ANSWER = 10
BUNDLED = "bundled with claude-agent-sdk"
_SECONDS_TO_TRUST_SHELL = 24 * 3600
_PROGRAM = "claude.exe" if os.name == "nt" else "claude"  # the SDK refuses npm's claude.cmd
_USUAL_FOLDERS = (
    "~/.local/bin",
    "~/.claude/local",
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "~/.npm-global/bin",
    "~/.bun/bin",
    "~/.volta/bin",
    "~/.yarn/bin",
    "~/node_modules/.bin",
)
_INSTALL = "Install or update Claude Code (https://code.claude.com/docs/en/setup)"
_BEARER_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_KEY_VARIABLES = ("ANTHROPIC_API_KEY", _BEARER_TOKEN)
_SUBSCRIBER_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_KEYCHAIN = (
    "If you have, the login is in the Keychain, which SSH and cron may not reach: "
    f"run `security unlock-keychain`, or set {_SUBSCRIBER_TOKEN} from `claude setup-token`."
)


class Claude(Struct, frozen=True):
    path: Path
    version: str
    source: str  # how it was found, in words
    passed_over: tuple[str, ...] = ()  # those found earlier, each with why it would not do


class SignIn(Struct, frozen=True):
    signed_in: bool
    how: str
    warning: str = ""

    def __str__(self) -> str:
        return self.how


class _SlowAnswers(Struct):
    """Kept from one process to the next."""

    versions: dict[str, tuple[int, str]] = {}  # real path: its change time and version
    shell_asked_at: float = 0
    shell_answer: str = ""


_searching = threading.Lock()


def find_claude(
    setting: str | None = None, variables: Mapping[str, str] = os.environ, *, again: bool = False
) -> Claude:
    """The first `claude` that is new enough. `again` forgets what earlier searches learnt."""
    path = places.cache_home() / "claude.json"
    with _searching:
        memory = _SlowAnswers()
        if not again:
            with swallowing(OSError, msgspec.DecodeError):
                memory = msgspec.json.decode(path.read_bytes(), type=_SlowAnswers)
        before = msgspec.json.encode(memory)
        claude = _search(setting, memory, variables)
        if (after := msgspec.json.encode(memory)) != before:
            with swallowing(OSError):  # a read-only home only costs time
                write_atomically(path, after)
        return claude


def sign_in(claude: Claude, variables: Mapping[str, str] = os.environ) -> SignIn:
    """Ask `claude` who would be billed. This calls no model."""
    status = _auth_status(claude, variables)
    if not status.get("loggedIn"):
        command = shlex.join([str(claude.path), "auth", "login"])
        remedy = f"Run `{command}` in a terminal."
        if sys.platform == "darwin":
            remedy += f" {_KEYCHAIN}"
        return SignIn(False, "not signed in", remedy)
    how = _describe(status)
    keys = _keys_in_force(variables)
    if not keys or status.get("authMethod") == "third_party":
        return SignIn(True, how)
    if status.get("authMethod") == "oauth_token" and _BEARER_TOKEN in keys:
        how = f"the token from {_BEARER_TOKEN}"  # `claude` reports it like a subscriber's own
    return SignIn(True, how, _displacement_warning(claude, keys, variables))


def _keys_in_force(variables: Mapping[str, str]) -> dict[str, list[str]]:
    """What outranks a login, each with the steps that would take it away."""
    settings = user_settings()
    path = places.claude_home() / "settings.json"
    keys: dict[str, list[str]] = {}
    for name in _KEY_VARIABLES:
        if variables.get(name):
            keys.setdefault(name, []).append(f"unset {name} before starting Jupyter")
        if section(settings, "env").get(name):
            keys.setdefault(name, []).append(f"remove {name} from {path}")
    if settings.get("apiKeyHelper"):
        keys["apiKeyHelper"] = [f"remove apiKeyHelper from {path}"]
    return keys


def _displacement_warning(
    claude: Claude, keys: dict[str, list[str]], variables: Mapping[str, str]
) -> str:
    environment = {name: value for name, value in variables.items() if name not in keys}
    if token := section(user_settings(), "env").get(_SUBSCRIBER_TOKEN):
        environment[_SUBSCRIBER_TOKEN] = str(token)
    otherwise = _auth_status(claude, environment, "--setting-sources", "")
    if not otherwise.get("loggedIn"):
        return ""
    verb = "is" if len(keys) == 1 else "are"
    steps = " and ".join(step for steps in keys.values() for step in steps)
    return (
        f"{' and '.join(keys)} {verb} set, so that key is billed and not {_describe(otherwise)}. "
        f"To change that, {steps}."
    )


def _search(setting: str | None, memory: _SlowAnswers, variables: Mapping[str, str]) -> Claude:
    passed_over: dict[Path, str] = {}
    for path, source in _candidates(setting, memory, variables):
        version = _version(path, memory, variables)
        if version and tuple(map(int, version.split("."))) >= OLDEST_VERSION:
            return Claude(path, version, source, tuple(passed_over.values()))
        oldest = ".".join(map(str, OLDEST_VERSION))
        why = f"is {version}, older than {oldest}" if version else "did not tell its version"
        passed_over[path.resolve()] = f"{path} {why}"
    problem = "; ".join(passed_over.values()) or "Claude Code is not installed"
    raise AgentError(f"{problem}. {_INSTALL}, or give its path as the `claude` setting.")


def _candidates(
    setting: str | None, memory: _SlowAnswers, variables: Mapping[str, str]
) -> Iterator[tuple[Path, str]]:
    folders = os.get_exec_path(variables)
    if setting:
        name = os.path.expanduser(setting)  # noqa: PTH111 (`~typo` is just a name)
        if not (chosen := shutil.which(name, path=os.pathsep.join(folders))):
            raise AgentError(
                f"The `claude` setting names {setting}, which is not a program. "
                "Correct the setting, or remove it to have Claude Code found for you."
            )
        yield Path(chosen).absolute(), "the `claude` setting"
    # A relative entry would let whichever folder a notebook is in supply the program.
    yield from _inside([p for p in folders if Path(p).is_absolute()], "PATH")
    if time.time() - memory.shell_asked_at > _SECONDS_TO_TRUST_SHELL:
        memory.shell_answer = _ask_login_shell(variables)
        memory.shell_asked_at = time.time()
    if memory.shell_answer and shutil.which(memory.shell_answer):
        yield Path(memory.shell_answer), "the login shell"
    yield from _inside(list(_USUAL_FOLDERS), "a usual install folder")
    if (sdk := importlib.util.find_spec("claude_agent_sdk")) and sdk.origin:
        yield from _inside([str(Path(sdk.origin).with_name("_bundled"))], BUNDLED)


def _inside(folders: list[str], source: str) -> Iterator[tuple[Path, str]]:
    for folder in folders:
        if shutil.which(path := Path(folder, _PROGRAM).expanduser()):
            yield path, source


def _ask_login_shell(variables: Mapping[str, str]) -> str:
    """Jupyter started from a desktop icon or a hub lacks the PATH that shell profiles set."""
    if not (shell := variables.get("SHELL")):
        return ""
    lines = _output(
        [shell, "-l", "-i", "-c", "echo; command -v claude"], variables, cwd=Path.home()
    )
    found = [line for line in lines.splitlines() if re.fullmatch(r"/.*/claude", line)]
    return found[-1] if found else ""


def _version(path: Path, memory: _SlowAnswers, variables: Mapping[str, str]) -> str:
    real = str(path.resolve())
    changed = path.stat().st_ctime_ns
    known_at, version = memory.versions.get(real, (0, ""))
    if known_at != changed:
        answer = _output([str(path), "--version"], variables)
        match = re.search(r"(\d+\.\d+\.\d+)\S* \(Claude Code\)", answer)
        if not match:
            return ""
        version = match[1]
        memory.versions[real] = changed, version
    return version


def _auth_status(claude: Claude, variables: Mapping[str, str], *flags: str) -> dict[str, object]:
    # Not in the current folder, whose own settings nobody has vouched for.
    command = [str(claude.path), *flags, "auth", "status"]
    answer = _output(command, variables, cwd=Path.home())
    try:
        return dict(json.loads(answer))
    except ValueError:
        raise AgentError(
            f"Claude Code did not say how it is signed in. Run `{claude.path} auth status`."
        ) from None


def _describe(status: dict[str, object]) -> str:
    match status:
        case {"authMethod": "third_party", "apiProvider": provider}:
            return f"the cloud provider {provider}"
        case {"apiKeySource": source}:
            return f"the API key from {source}"
        case {"authMethod": "claude.ai"}:
            facts = [str(status[key]) for key in ("email", "subscriptionType") if status.get(key)]
            return "your Claude subscription" + (f" ({', '.join(facts)})" if facts else "")
        case {"authMethod": "oauth_token"}:
            return "your Claude subscription (by a token)"
    return f"a login by {status.get('authMethod')}".replace("_", " ")


def _output(command: list[str], variables: Mapping[str, str], *, cwd: Path | None = None) -> str:
    """What a command prints in the time allowed; nothing if it cannot start."""
    # A file and not a pipe, which an agent started by a shell profile would hold open.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output:
        with swallowing(OSError):
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                env=variables,
                cwd=cwd,
                start_new_session=True,  # an interactive shell would take over the terminal
            )
            try:
                process.wait(SECONDS_TO_ANSWER)
            except subprocess.TimeoutExpired:
                if hasattr(os, "killpg"):
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
        output.seek(0)
        return output.read()
