"""The arguments of `Chat`, checked, and what the product's own runs add to them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.hidden import Secrets, check_secrets
from opencli_nb.agent.interpreters import find_interpreter
from opencli_nb.agent.modes import Limits, check_mode
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.config.folders import PathLike, absolute, default_folder
from opencli_nb.conversation.choices import check_effort
from opencli_nb.conversation.model import Effort, Mode
from opencli_nb.errors import OpencliError
from opencli_nb.recording.policy import replay_policy
from opencli_nb.saved.departments import Department, load_department


@dataclass(kw_only=True)
class Options:
    name: str | None = None
    folder: PathLike | None = None
    mode: Mode | None = None
    model: str | None = None
    effort: Effort | None = None
    resume: str | None = None
    fresh: bool = False
    instructions: str | None = None
    read_folders: Sequence[PathLike] = ()
    secrets: Secrets | None = None
    budget_usd: float | None = None
    approve: Approve | None = None
    department: str | Department | None = None
    record: PathLike | None = None
    replay: str = "auto"
    inputs: Sequence[PathLike] = ()
    kernel: bool = False
    tools: Sequence[Callable[..., object]] = ()
    python: PathLike | None = None
    detached: bool | None = None
    notebook: PathLike | bool | None = None
    wait_for_reset: bool | None = None
    notebook_tools: bool = False  # though no notebook is named yet, as in the panel
    limits: Limits = field(default_factory=Limits)
    own_tools: Sequence[PythonTool] = ()
    title: str | None = None
    about_run: str | None = None

    def __post_init__(self) -> None:
        """Refuse bad arguments before anything is started over."""
        if self.mode is not None:
            check_mode(self.mode)
        check_effort(self.effort)
        if self.budget_usd is not None and not self.budget_usd > 0:
            raise OpencliError("`budget_usd` must be above 0. Leave it out for no limit.")
        if self.approve is not None and not callable(self.approve):
            raise OpencliError("`approve` must be a function, such as `lambda request: True`.")
        if not isinstance(self.wait_for_reset, bool | None):
            raise OpencliError("`wait_for_reset` is True or False.")
        if self.secrets is not None:
            self.secrets = check_secrets(self.secrets)
        replay_policy(self.replay, self.record)
        if self.resume and (self.record or (self.fresh and not self.name)):
            raise OpencliError("`record` and `fresh` start a new conversation. Leave out `resume`.")
        if self.detached and self.record:
            raise OpencliError("A recorded chat runs in this program. Leave out `detached`.")
        self._notebook_path()
        self.read_folders = _several(self.read_folders)
        self.inputs = _several(self.inputs)
        if self.python not in (None, "auto"):
            starts = [self.chosen_folder()] if self.folder or self.department else []
            self.python = find_interpreter(self.python, [*starts, Path.cwd()])

    @cached_property
    def chosen_department(self) -> Department | None:
        return load_department(self.department) if self.department else None

    def chosen_folder(self) -> Path:
        department = self.chosen_department
        chosen = self.folder or (department and department.folder)
        return absolute(chosen) if chosen else default_folder()

    def saved_fields(self) -> dict[str, Any]:
        """What is given replaces what was saved; the rest of that stays."""
        fields = {
            "model": self.model,
            "effort": self.effort,
            "instructions": self.instructions,
            "department": self.chosen_department and self.chosen_department.name,
            "read_folders": [str(absolute(path)) for path in self.read_folders] or None,
            "secrets": self.secrets,
            "python": "" if self.python == "auto" else self.python,
            "notebook": self._notebook_path(),
            "notebook_tools": self._has_notebook_tools(),
            "wait_for_reset": self.wait_for_reset,
            "title": self.title,
            "about_run": self.about_run,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def _has_notebook_tools(self) -> bool | None:
        if self.notebook is None:
            return self.notebook_tools or None
        return self.notebook is not False

    def _notebook_path(self) -> str | None:
        if self.notebook is None or isinstance(self.notebook, bool):
            return None
        if not isinstance(self.notebook, str | os.PathLike):
            raise OpencliError("`notebook` takes a notebook's path, or True for this kernel's.")
        starts = [self.chosen_folder()] if self.folder or self.department else []
        paths = [absolute(self.notebook, start) for start in (*starts, Path.cwd())]
        path = next((path for path in paths if path.exists()), paths[0])
        if path.suffix != ".ipynb" or path.is_dir():
            raise OpencliError(f"{path} is not a notebook. Its name must end in .ipynb.")
        return str(path)


def _several(paths: Sequence[PathLike] | PathLike) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
