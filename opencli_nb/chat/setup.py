"""What a session is given that cannot be saved with it: who approves, which kernel, what limits."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.modes import Limits
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.cells.model import Cell
from opencli_nb.chat.options import Options
from opencli_nb.chat.protocol import Owner
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.details import Suggestion
from opencli_nb.conversation.model import Json, OwnerKind, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.text import encodable
from opencli_nb.values.functions import as_tool, as_tools
from opencli_nb.values.schemas import Schema

if TYPE_CHECKING:
    from opencli_nb.recording.replay import Replayer

Span = tuple[float, float | None]  # a start, and an end unless it goes on


class Kernel:
    """Where the user's own code runs. This is a plain script; `notebook` has Jupyter's."""

    kind: ClassVar[OwnerKind] = "script"

    def environment(self) -> Environment:
        return Environment.here()

    def notebook_path(self) -> Path | None:
        return None

    def name(self, notebook: Path | None) -> str:
        """What other processes call this one. `notebook` is the latest `notebook_path`."""
        script = getattr(sys.modules["__main__"], "__file__", "") if self.kind == "script" else ""
        return encodable(str(notebook or script))

    def cell_times(self) -> list[Span]:
        """When the user's own code began and ended, where that is known."""
        return []

    def cells_with_chats(self) -> set[str]:
        """The ids of the cells whose latest run has shown a chat, or sent to or waited for one."""
        return set()

    def keep_outputs(self) -> None:
        """Have what the running cell shows from now on reach a page that is reloaded."""

    def mentions(self, prompt: str, folder: Path) -> dict[str, object]:
        """The values that a prompt names with `@`. A file of `folder` is no value."""
        return {}

    def variables(self) -> list[Suggestion]:
        return []

    def tools(self, owner: Owner) -> list[PythonTool]:
        raise OpencliError("`kernel=True` needs a Jupyter kernel. In a script, pass `tools=`.")

    def function_tool(self, chat_id: str, function: Callable[..., object]) -> PythonTool:
        return as_tool(function)

    async def run_cell(self, chat_id: str, cell: Cell) -> None:
        """Run it among the user's variables, and fill in its outputs as they come."""
        raise OpencliError("Only a Jupyter kernel has cells.")

    def serve(self, chat_id: str) -> None:
        """Called again and again by a thread that is blocked until that chat's turn is over."""


class Supervisor:
    """Holds all agents of a program to common limits, as in a duty's notebook. This sets none.

    `chat` is None for an errand.
    """

    sets_limits: ClassVar[bool] = False

    def confine(self, options: Options) -> Options:
        return options

    def before_turn(self, chat: ChatHeader | None) -> None:
        """An `OpencliError` fails the turn."""

    def after_turn(self, chat: ChatHeader | None, turn: Turn) -> None: ...


@dataclass
class _Parsed:
    given: Any
    value: Any = None
    error: BaseException | None = None


@dataclass
class TypedAnswer:
    """One turn's answer as the Python value that `schema=` asked for."""

    schema: Schema
    value: Any = None
    error: BaseException | None = None
    is_read: bool = False
    _tried: _Parsed | None = None  # so that a validator sees each value once

    async def objection_to(self, given: Json) -> str:
        """Why the agent should correct this value. A validator that breaks is not its fault."""
        tried = self._tried = await asyncio.to_thread(self._parse, given)
        return str(tried.error) if isinstance(tried.error, OpencliError) else ""

    def read(self, turn: Turn) -> None:
        self.is_read = True
        parsed = self._tried
        if parsed is None or parsed.given != turn.value:
            parsed = self._parse(turn.value)
        self.value = parsed.value
        self.error = parsed.error

    def _parse(self, given: Any) -> _Parsed:
        try:
            return _Parsed(given, value=self.schema.parse(given))
        except BaseException as error:  # users' own validators run here, and may even exit
            return _Parsed(given, error=error)


@dataclass
class Setup:
    kernel: Kernel
    supervisor: Supervisor
    limits: Limits = field(default_factory=Limits)
    own_tools: Sequence[PythonTool] = ()
    approve: Approve | None = None
    functions: Sequence[PythonTool] = ()
    callables: Sequence[Callable[..., object]] = ()  # those functions, as they were given
    offers_kernel: bool = False
    replayer: Replayer | None = None
    has_detached: bool = False  # this program did, so the chat is to have its environment
    typed_answers: dict[str, TypedAnswer] = field(default_factory=dict)  # by turn
    # Likewise, where the type is in the process that sent the message.
    senders_objections: dict[str, Callable[[Json], Awaitable[str]]] = field(default_factory=dict)

    @property
    def python_tools(self) -> list[PythonTool]:
        return [*self.functions, *self.own_tools]

    @property
    def has_functions(self) -> bool:
        return bool(self.functions or self.approve or self.offers_kernel)

    @property
    def must_own(self) -> bool:
        """Whether its turns could run in no other process."""
        return self.replayer is not None or self.supervisor.sets_limits

    def kernel_tools(self, chat: Owner) -> list[PythonTool]:
        return self.kernel.tools(chat) if self.offers_kernel else []

    async def objection_to(self, turn_id: str, given: Json) -> str:
        """What the turn's type has against a value, if anything."""
        if answer := self.typed_answers.get(turn_id):
            return await answer.objection_to(given)
        ask_sender = self.senders_objections.get(turn_id)
        return await ask_sender(given) if ask_sender else ""

    def take(self, options: Options, header: ChatHeader, *, whole_answers: bool = False) -> None:
        """A rerun cell states these afresh; opening a conversation by its id leaves them be."""
        functions = as_tools(options.tools, lambda tool: self.kernel.function_tool(header.id, tool))
        if options.record:
            from opencli_nb.recording.replay import Replayer

            self.replayer = Replayer(
                absolute(options.record),
                Path(header.folder),
                options.replay,
                options.inputs,
                self.kernel.notebook_path(),
                whole_answers=whole_answers,
            )
        self.has_detached |= bool(options.detached)
        if options.name or options.approve:
            self.approve = options.approve
        if options.name or options.budget_usd:
            self.limits = replace(self.limits, budget_usd=options.budget_usd)
        if options.name or options.kernel or functions:
            self.offers_kernel = options.kernel
            self.functions = functions
            self.callables = options.tools
