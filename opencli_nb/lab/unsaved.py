"""Saving an agent's cells for a page that has gone, or cannot. It lives on the server's loop."""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from jupyter_core.utils import ensure_async

from opencli_nb.cells.unsaved import Unsaved

_has_turn = ContextVar("has_turn", default=False)  # a manager's methods call each other


class CellSaver:
    """Through Jupyter's contents manager, so that its hooks run and the notebook stays trusted."""

    def __init__(self, manager: Any, file: Callable[[str], Path]) -> None:
        self._manager = manager
        self._file = file
        self._locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._saving: dict[asyncio.Task[bool], Path] = {}
        # The page's last save may still be under way, and the next page is about to load the file.
        self._take_turns("save")
        self._take_turns("get")
        # Else our save would bring the file back under the name that it has just lost.
        self._take_turns("rename", "old_path")
        self._take_turns("delete")

    @property
    def files(self) -> set[Path]:
        """Those that are being saved."""
        return set(self._saving.values())

    def save(self, path: str, unsaved: Unsaved) -> asyncio.Task[bool]:
        """The task says whether the file now has those cells."""
        task = asyncio.create_task(self._save(path, unsaved))
        self._saving[task] = self._file(path)
        task.add_done_callback(self._saving.pop)
        return task

    async def wait_for(self, file: Path) -> None:
        while tasks := [task for task, other in self._saving.items() if other == file]:
            await asyncio.wait(tasks)

    async def _save(self, path: str, unsaved: Unsaved) -> bool:
        manager = self._manager
        try:
            async with self._turn_at(path):
                if not await ensure_async(manager.file_exists(path)):
                    return False  # it has been deleted
                model = await ensure_async(manager.get(path, type="notebook"))
                if unsaved.put_into(model["content"], model["last_modified"]):
                    changed = {"type": "notebook", "content": model["content"]}
                    await ensure_async(manager.save(changed, path))
        except Exception:
            manager.log.exception("opencli-nb could not save an agent's cells in %s", path)
            return False
        return True

    def _take_turns(self, name: str, parameter: str = "path") -> None:
        method = getattr(self._manager, name)
        if not inspect.iscoroutinefunction(method):
            return  # nothing else runs meanwhile
        signature = inspect.signature(method)

        @functools.wraps(method)
        async def in_turn(*arguments: Any, **named: Any) -> Any:
            path = signature.bind(*arguments, **named).arguments.get(parameter, "")
            async with self._turn_at(path):
                return await method(*arguments, **named)

        setattr(self._manager, name, in_turn)

    @asynccontextmanager
    async def _turn_at(self, path: str) -> AsyncIterator[None]:
        if _has_turn.get() or not path.endswith(".ipynb"):
            yield
            return
        async with self._locks.setdefault(self._file(path), asyncio.Lock()):
            token = _has_turn.set(True)
            try:
                yield
            finally:
                _has_turn.reset(token)
