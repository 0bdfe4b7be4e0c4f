"""The sandbox that the next command gets.

Claude Code takes new sandbox settings while it runs, and builds a sandbox for each command. So
they are brought up to date just before one starts, and a change of mode needs no new process.
"""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from opencli_nb.agent.caches import litter_list, make_private_cache, private_cache
from opencli_nb.agent.litter import Litter
from opencli_nb.agent.modes import ONLY_READ, RUN_UNASKED, Policy
from opencli_nb.agent.scratch import make_sockets_home
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

_SECONDS_TO_START = 2.0  # ample, from our answer until the command's sandbox is built
_SECONDS_BETWEEN_TRIES = (0.1, 0.4, 2.0)


class Confiner:
    """Keeps one process's sandbox in step with the policy, and clears up after it."""

    def __init__(self, folder: Path, apply: Callable[[Json], Awaitable[object]]) -> None:
        self._apply = apply
        self._in_force: Json = {}
        self._made_for: tuple[Mode, Sequence[str]] | None = None
        self._starting: dict[str, float] = {}  # by tool call: when it was let through
        self._one_at_a_time = asyncio.Lock()
        self._litter = Litter(folder, litter_list(folder))
        self._retrying: asyncio.Task[None] | None = None

    async def before_message(self, policy: Policy) -> None:
        """The model is told of its sandbox, and a skill's inline commands pass no hook."""
        if not policy.process.confined or self._made_for == (policy.mode, policy.secrets):
            return
        with swallowing(Exception):  # the process may have died; no command starts until it works
            async with self._one_at_a_time:
                await self._update(policy, may_write=False)

    async def before_command(self, call: str, policy: Policy, cwd: Path) -> None:
        """`policy` is the one by which the call was judged."""
        if not policy.process.confined:
            return
        async with self._one_at_a_time:
            await asyncio.to_thread(self._litter.before_command, cwd, git_folders(policy.folder))
            await self._update(policy, may_write=policy.allowances.went_to(call))
            self._starting[call] = time.monotonic()

    def after_command(self, call: str) -> None:
        self._starting.pop(call, None)

    async def clear_up(self, *, ended: bool = False) -> None:
        """When a turn is over, or the process has `ended`."""
        if self._retrying:
            self._retrying.cancel()
        if ended:
            self._starting.clear()
        await self._clear()
        if self._litter.expected and not ended:
            self._retrying = asyncio.create_task(self._clear_later())

    async def _clear_later(self) -> None:
        """The sandbox of a command that was stopped outlasts the turn by a moment."""
        for seconds in _SECONDS_BETWEEN_TRIES:
            await asyncio.sleep(seconds)
            await asyncio.shield(self._clear())

    async def _clear(self) -> None:
        if self._litter.expected:
            async with self._one_at_a_time:
                if not self._starting:  # else a command is under way, and its turn will end too
                    await asyncio.to_thread(self._litter.clear)

    async def _update(self, policy: Policy, *, may_write: bool) -> None:
        read_only = policy.mode in ONLY_READ and not may_write
        wanted = await asyncio.to_thread(sandbox_settings, policy, read_only=read_only)
        if wanted != self._in_force:
            if self._starting:  # another agent's command must not get the sandbox of this one
                started = max(self._starting.values()) + _SECONDS_TO_START
                await asyncio.sleep(started - time.monotonic())
            self._in_force = {}  # unknown, should this be cancelled
            self._made_for = None
            await self._apply({"sandbox": wanted})
            self._in_force = wanted
        self._made_for = None if may_write else (policy.mode, policy.secrets)


def sandbox_settings(policy: Policy, *, read_only: bool) -> Json:
    with swallowing(OSError, OpencliError):  # then no socket can be made there either
        make_sockets_home()  # only what exists can be hidden, and a command may run for long
    hidden = policy.hidden()
    filesystem = {"denyRead": hidden.paths, "allowRead": hidden.open_within}
    if read_only:
        filesystem["denyWrite"] = [policy.folder, *git_folders(policy.folder)]
    elif make_private_cache(policy.folder):
        filesystem["allowWrite"] = [private_cache(policy.folder)]
    settings: Json = {
        "filesystem": {key: [str(path) for path in paths] for key, paths in filesystem.items()},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in hidden.variables]},
    }
    if sys.platform == "darwin" and policy.mode not in RUN_UNASKED:
        # A kernel needs local ports. There they are the machine's own, so a person must be asked.
        settings["network"] = {"allowLocalBinding": True}
    return settings


def git_folders(folder: Path) -> list[Path]:
    """Its `.git`, or for a worktree its own part and the shared one. The sandbox opens these."""
    for place in (folder, *folder.parents):
        marker = place / ".git"
        if os.path.isdir(marker):  # noqa: PTH112 (never raises)
            return [marker]
        if own := _named_in(marker, after="gitdir:"):
            shared = _named_in(own / "commondir")
            return [own, shared] if shared else [own]
    return []


def _named_in(file: Path, *, after: str = "") -> Path | None:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):  # noqa: PTH113 (never raises)
        return None
    with file.open("rb") as content:
        name = os.fsdecode(content.readline(4096)).removeprefix(after).strip()
    target = file.parent / name
    return target.resolve() if name and os.path.isdir(target) else None  # noqa: PTH112
