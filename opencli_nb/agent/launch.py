"""Everything that is fixed when a `claude` process starts."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent import claude_settings as files
from opencli_nb.agent.connectors import defined_connectors, named_connectors
from opencli_nb.agent.copied_folders import (
    copy_note,
    inherited_instructions,
    inherited_restrictions,
)
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.instructions import folder_instructions, user_instructions
from opencli_nb.agent.interpreters import Python, require_interpreter
from opencli_nb.agent.modes import NEED_SANDBOX, NEVER_LEAVE_SANDBOX, RUN_UNASKED, Limits, Policy
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.agent.sandbox import has_gpu, sandbox_problem
from opencli_nb.conversation.model import Effort, Json
from opencli_nb.errors import OpencliError

_NOTEBOOK_NOTE = (
    "You are working with the user from a Jupyter notebook or a Python program, through "
    "opencli-nb. Your answers are shown as Markdown."
)
_SECRETS_NOTE = (
    "The sandbox may hide credential files and secret variables. If the task needs one, ask the "
    "user to name it in the chat's `secrets`."
)
_GPU_NOTE = "This machine has a GPU, which a command can use only outside the sandbox."


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Two that are equal can be served by one process."""

    claude: str | None  # the setting
    folder: Path
    notebook: Path | None
    limits: Limits
    sandboxed: bool
    model: str | None
    effort: Effort | None
    prompt: str
    settings: Json = field(repr=False)
    sources: tuple[str, ...]
    connectors: Json = field(repr=False)  # MCP servers that Claude Code does not load itself
    extensions: list[Path]  # likewise, the folders that hold their skills, commands and agents
    python: Python
    creator: Environment = field(compare=False)  # a changed variable restarts nothing
    environment: dict[str, str]  # what we add to the creator's variables
    variables: dict[str, str] = field(repr=False)  # what settings files add
    schema: Json | None
    tools: dict[str, list[PythonTool]]  # by server
    tight: bool = field(compare=False)

    @property
    def brings_instructions(self) -> bool:
        """Whether the folder's instruction files are wanted, and Claude Code will not load them."""
        return not self.limits.specialist and "project" not in self.sources


def plan_launch(
    policy: Policy,
    *,
    claude: str | None,
    model: str | None,
    effort: Effort | None,
    instructions: str,
    trusted: bool,
    schema: Json | None,
    tools: dict[str, list[PythonTool]],
    entrypoint: str,
) -> Launch:
    """`entrypoint`, if any, marks the transcripts."""
    folder = policy.folder
    limits = policy.limits
    specialist = limits.specialist
    if not folder.is_dir():
        raise OpencliError(missing_folder(folder))
    creator = policy.environment
    python = policy.chosen_python
    if policy.python:
        require_interpreter(python.interpreter)
    if not specialist and policy.mode in NEED_SANDBOX:
        require_sandbox(policy.mode, creator.variables)
    sandboxed = not specialist and not sandbox_problem(creator.variables)

    own = files.folder_settings(folder)
    trusted = trusted and not specialist
    layers = [files.user_settings(), *(own if trusted else ())]
    tight = all(files.tightened(layer) == layer for layer in layers)
    sources: tuple[str, ...] = ("user", "project", "local") if trusted else ("user",)
    # An untrusted folder may still forbid things.
    copied = [] if trusted else [_restrictions(layer) for layer in own]
    context = ""
    connectors: Json = {}
    extensions: list[Path] = []
    if sandboxed and policy.mode in RUN_UNASKED and not tight:
        # Lists in settings files add up, so the only way past one is not to load its file.
        copied += map(files.tightened, layers)
        sources = ()
        tight = True
        context = user_instructions()
        connectors = defined_connectors(folder, trusted=trusted)
        extensions = [places.claude_home(), *([folder / ".claude"] if trusted else ())]
    if not limits.connectors:
        connectors = named_connectors(limits.named_connectors, folder, trusted=trusted)
    context += inherited_instructions(folder)
    if "project" not in sources:
        context += folder_instructions(folder)

    note = specialist.system_prompt if specialist else f"{_NOTEBOOK_NOTE} {_python_note(python)}"
    if policy.read_folders:
        note += f" You may also read in: {', '.join(map(str, policy.read_folders))}."
    if in_a_copy := copy_note(folder):
        note += f" {in_a_copy}"
    if limits.hosts:
        note += f" Sandboxed commands may also reach these hosts: {', '.join(limits.hosts)}."
    if sandboxed:
        note += f" {_SECRETS_NOTE}"
    if sandboxed and has_gpu():
        note += f" {_GPU_NOTE}"
    prompt = "\n\n".join(filter(None, [note, instructions, "" if specialist else context]))
    ours = _our_settings(policy, python, sandboxed=sandboxed, tight=tight)
    return Launch(
        claude=claude,
        folder=folder,
        notebook=policy.notebook,
        limits=limits,
        sandboxed=sandboxed,
        model=model,
        effort=effort,
        prompt=prompt,
        settings=files.merged(*copied, inherited_restrictions(folder), ours),
        sources=sources,
        connectors=connectors,
        extensions=[] if specialist else extensions,
        python=python,
        creator=creator,
        environment=_environment(limits, creator, entrypoint),
        variables={
            name: str(value)
            for layer in (files.global_state(), *layers)
            for name, value in files.section(layer, "env").items()
        },
        schema=schema,
        tools=tools,
        tight=tight,
    )


def require_sandbox(mode: str, variables: Mapping[str, str] = os.environ) -> None:
    if problem := sandbox_problem(variables):
        raise OpencliError(f"Mode {mode} needs Claude Code's sandbox. {problem}")


def write_protection(policy: Policy) -> Json:
    """Settings that keep commands off the protected paths. A missing one would be created."""
    paths = [path for path in (*policy.protected, policy.notebook) if path and path.exists()]
    inside = [str(path) for path in paths if path.is_relative_to(policy.folder)]
    return {"sandbox": {"filesystem": {"denyWrite": inside}}}


def _python_note(python: Python) -> str:
    if python.is_creators:
        return "In your shell, `python` and `pip` are the ones that their code runs on."
    return (
        f"In your shell, `python` and `pip` are those of {python.interpreter}, with no need to "
        "activate it. Their notebook or program runs on another Python."
    )


def _restrictions(settings: Json) -> Json:
    return {"permissions": {kind: files.rules(settings, kind) for kind in ("deny", "ask")}}


def _our_settings(policy: Policy, python: Python, *, sandboxed: bool, tight: bool) -> Json:
    settings: Json = {"disableAllHooks": True} if policy.limits.specialist else {}
    settings["useAutoModeDuringPlan"] = False  # else its classifier would judge in our place
    may_run_python = python.is_creators or (sandboxed and tight) or policy.mode == "allow-all"
    if policy.mode in NEVER_LEAVE_SANDBOX or not may_run_python:
        settings["disableSkillShellExecution"] = True  # a skill's inline commands pass no hook
    if not sandboxed:
        return settings | {"sandbox": {"enabled": False}}
    return settings | {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": False,  # the policy decides that
        }
    }


def _environment(limits: Limits, creator: Environment, entrypoint: str) -> dict[str, str]:
    environment = {}
    if creator.is_virtual:
        environment["VIRTUAL_ENV"] = creator.prefix
    if entrypoint:
        environment["CLAUDE_CODE_ENTRYPOINT"] = entrypoint
    if limits.in_one_turn:
        environment["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    if limits.waits_for_reset:  # `claude` then repeats the refused request, within the same turn
        environment["CLAUDE_CODE_RETRY_WATCHDOG"] = "1"
    if limits.specialist:
        environment["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
        environment["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"
    return environment
