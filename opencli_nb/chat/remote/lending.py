"""Functions that stay in their own process, while a chat in another one calls them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from opencli_nb.agent.approvals import Absent, decision_of
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.chat.protocol import Owner
from opencli_nb.chat.remote.protocol import (
    AskApprove,
    CheckValue,
    GetCellTimes,
    Lend,
    RunTool,
    ToolOffer,
    ToWatcher,
)
from opencli_nb.chat.setup import Kernel, Setup
from opencli_nb.conversation.model import Json
from opencli_nb.conversation.requests import Decision, Request
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.wire.messages import Command, ReplyT
from opencli_nb.wire.peer import Disconnected, Peer

_SECONDS_TO_VALIDATE = 60
_NOT_ATTACHED = (
    "{name} cannot be called now: it lives in the user's Python program, which is not attached to "
    "this chat. Go on without it if you can, or else say that you need it."
)

# In the process that has the functions


def offer_of(chat: Owner, setup: Setup) -> Lend:
    return Lend(
        approves=setup.approve is not None,
        functions=_offers(setup.functions),
        kernel_tools=_offers(setup.kernel_tools(chat)),
        budget_usd=setup.limits.budget_usd,
    )


async def serve_owner(chat: Owner, setup: Setup, command: ToWatcher) -> object:
    match command:
        case GetCellTimes():
            return setup.kernel.cell_times()
        case CheckValue(turn_id, value):
            return await setup.objection_to(turn_id, value)
        case AskApprove(request):
            if not setup.approve:
                raise OpencliError("it has been taken away")
            try:
                return await decision_of(setup.approve, request)
            except (Exception, SystemExit) as error:  # an exit would end the runner's loop
                raise OpencliError(repr(error)) from None
        case RunTool(server, name, arguments):
            for tool in setup.functions if server == "python" else setup.kernel_tools(chat):
                if tool.name == name:
                    return await tool.run(arguments)
            return ToolResult(_NOT_ATTACHED.format(name=name), is_error=True)


def _offers(tools: Sequence[PythonTool]) -> list[ToolOffer]:
    return [ToolOffer(tool.name, tool.description, tool.input_schema) for tool in tools]


# In the owner


async def objection_of(sender: Peer, turn_id: str, value: Json) -> str:
    """The turn does not depend on a sender that has gone, or is suspended."""
    with swallowing(OpencliError, TimeoutError):
        async with asyncio.timeout(_SECONDS_TO_VALIDATE):
            return await sender.call(CheckValue(turn_id, value))
    return ""


@dataclass
class Loan:
    """What one other process has lent. If that ends, as at a restart, the next one stands in."""

    peer: Peer
    offer: Lend
    spent_before: float  # its budget counts from its first offer
    latest_lender: Callable[[], Peer]

    @property
    def is_attached(self) -> bool:
        return self._lender.is_open

    @property
    def names(self) -> list[str]:
        """As `ChatHeader.lent` has them."""
        names = [f"{tool.name}()" for tool in self.offer.functions]
        if self.offer.kernel_tools:
            names.append("the kernel tools")
        return [*names, "approve="] if self.offer.approves else names

    def over(self, own: Setup) -> Setup:
        """The setup for the lender's turns. The owner's limits still hold."""
        offer = self.offer
        lent_budget = offer.budget_usd and offer.budget_usd + self.spent_before
        budget = min(filter(None, [lent_budget, own.limits.budget_usd]), default=None)
        return replace(
            own,
            kernel=_LentKernel(own.kernel, self._tools("kernel", offer.kernel_tools)),
            limits=replace(own.limits, budget_usd=budget),
            approve=self._approve if offer.approves else None,
            functions=self._tools("python", offer.functions),
            offers_kernel=bool(offer.kernel_tools),
        )

    @property
    def _lender(self) -> Peer:
        return self.peer if self.peer.is_open else self.latest_lender()

    async def _call(self, command: Command[ReplyT]) -> ReplyT:
        try:
            return await self._lender.call(command)
        except Disconnected:
            raise Absent from None

    async def _approve(self, request: Request) -> Decision:
        return await self._call(AskApprove(request))

    def _tools(
        self, server: Literal["python", "kernel"], offers: list[ToolOffer]
    ) -> list[PythonTool]:
        def stand_in(offer: ToolOffer) -> PythonTool:
            async def run(arguments: Json) -> ToolResult:
                try:
                    return await self._call(RunTool(server, offer.name, arguments))
                except Absent:
                    return ToolResult(_NOT_ATTACHED.format(name=offer.name), is_error=True)

            return PythonTool(offer.name, offer.description, offer.input_schema, run)

        return [stand_in(offer) for offer in offers]


@dataclass
class _LentKernel(Kernel):
    """The agent's surroundings stay the owner's."""

    own: Kernel
    lent_tools: list[PythonTool]

    def environment(self) -> Environment:
        return self.own.environment()

    def notebook_path(self) -> Path | None:
        return self.own.notebook_path()

    def tools(self, owner: Owner) -> list[PythonTool]:
        return self.lent_tools
