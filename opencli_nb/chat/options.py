"""Checking the arguments of `Chat`, and putting them into effect on a new or an open chat."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.hidden import Secrets, check_secrets
from opencli_nb.agent.modes import check_mode
from opencli_nb.agent.profile import Profile
from opencli_nb.chat.driver import Driver
from opencli_nb.chat.host import current_host
from opencli_nb.config.folders import PathLike, absolute, default_folder
from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Mode
from opencli_nb.errors import OpencliError
from opencli_nb.recording.policy import replay_policy
from opencli_nb.saved.departments import Department, load_department


@dataclass(kw_only=True)
class Options:
    name: str | None
    folder: PathLike | None
    mode: Mode | None
    model: str | None
    resume: str | None
    fresh: bool
    instructions: str | None
    read_folders: Sequence[PathLike]
    secrets: Secrets | None
    budget_usd: float | None
    approve: Approve | None
    department: str | Department | None
    record: PathLike | None
    replay: str
    inputs: Sequence[PathLike]
    kernel: bool
    tools: Sequence[Callable[..., object]]
    profile: Profile | None
    _department: Department | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        """Refuse bad arguments before anything is started over."""
        if self.mode is not None:
            check_mode(self.mode)
        if self.budget_usd is not None and not self.budget_usd > 0:
            raise OpencliError("`budget_usd` must be above 0. Leave it out for no limit.")
        if self.approve is not None and not callable(self.approve):
            raise OpencliError("`approve` must be a function, such as `lambda request: True`.")
        if self.secrets is not None:
            self.secrets = check_secrets(self.secrets)
        replay_policy(self.replay, self.record)
        if self.resume and (self.record or (self.fresh and not self.name)):
            raise OpencliError("`record` and `fresh` start a new conversation. Leave out `resume`.")
        self.read_folders, self.inputs = _several(self.read_folders), _several(self.inputs)
        if self.department:
            self._department = load_department(self.department)

    @property
    def background(self) -> bool:
        return bool(self.profile and self.profile.background)

    def chosen_folder(self) -> Path:
        chosen = self.folder or (self._department and self._department.folder)
        return absolute(chosen) if chosen else default_folder()

    def default_mode(self) -> Mode:
        return (self._department and self._department.mode) or load_settings().mode

    def saved_fields(self) -> dict[str, object]:
        """What is given replaces what was saved; the rest of that stays."""
        fields = {
            "model": self.model,
            "instructions": self.instructions,
            "department": self._department.name if self._department else None,
            "read_folders": [str(absolute(path)) for path in self.read_folders] or None,
            "secrets": self.secrets,
        }
        return {key: value for key, value in fields.items() if value is not None}


def apply_options(driver: Driver, options: Options) -> None:
    setup, policy = driver.setup, driver.gate.policy
    functions = [current_host().function_tool(driver.chat, tool) for tool in options.tools]
    if len({tool.name for tool in functions}) < len(functions):
        raise OpencliError("Two of `tools` have the same name. Rename one.")
    if options.record:
        from opencli_nb.recording.replay import Replayer

        setup.replayer = Replayer(
            absolute(options.record),
            policy.folder,
            options.replay,
            options.inputs,
            policy.notebook,
            folder_inputs=policy.profile.builtin_tools != [],
            whole_answers=options.background,
        )
        driver.books.on = policy.profile.builtin_tools != []

    def apply() -> None:
        if options.folder:
            driver.set_folder(options.chosen_folder())
        if options.mode and options.mode != policy.mode:
            driver.set_mode(options.mode)
        if fields := options.saved_fields():
            driver.state.update(fields)
        policy.read_folders = [*map(Path, driver.state.header.read_folders)]
        if options.secrets is not None:
            policy.secrets = driver.state.header.secrets
        # A rerun cell states these afresh; opening a conversation by its id leaves them be.
        if options.name or options.approve:
            driver.gate.approve = options.approve
        if options.name or options.budget_usd:
            setup.budget = options.budget_usd
        if options.name or options.kernel or functions:
            setup.kernel, setup.functions = options.kernel, functions

    runner.call(apply)


def _several(paths: Sequence[PathLike] | PathLike) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
