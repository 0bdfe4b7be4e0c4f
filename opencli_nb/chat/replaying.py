"""Letting a recording stand in for the model."""

import asyncio
from collections.abc import Callable

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Gate
from opencli_nb.agent.python_tools import PythonTool
from opencli_nb.chat.protocol import Send
from opencli_nb.chat.setup import Setup
from opencli_nb.conversation.model import Json, Turn
from opencli_nb.conversation.tools import KERNEL_PREFIX, KERNEL_RUN
from opencli_nb.saved.chats import ChatHeader


def matched_options(header: ChatHeader, instructions: str, setup: Setup, message: Send) -> Json:
    """What must be the same for a recorded turn to stand in for this one."""
    return {
        "mode": header.mode,
        "model": header.model,
        "instructions": instructions,
        "system_prompt": None,  # part of the format, though no specialist is recorded
        "schema": message.schema,
        "kernel": setup.offers_kernel,
        "tools": [[tool.name, tool.description, tool.input_schema] for tool in setup.functions],
    }


async def replay_turn(
    turn: Turn, options: Json, setup: Setup, gate: Gate, kernel: Callable[[], list[PythonTool]]
) -> bool:
    """False if it must run live. Recorded code runs in the kernel only as the gate permits."""

    def approve_code(code: str) -> bool:
        return runner.submit(gate.permits(KERNEL_RUN, {"code": code})).result()

    async def run_in_kernel(code: str) -> None:
        served = {KERNEL_PREFIX + tool.name: tool for tool in kernel()}
        await served[KERNEL_RUN].run({"code": code})

    def run_code(code: str) -> None:
        runner.submit(run_in_kernel(code)).result()

    assert setup.replayer
    approve = approve_code if setup.offers_kernel else None
    arguments = turn, options, approve, run_code, setup.python_tools
    replaying = asyncio.ensure_future(asyncio.to_thread(setup.replayer.replay, *arguments))
    try:
        return await asyncio.shield(replaying)
    except asyncio.CancelledError:  # a thread cannot be stopped, and it is writing files
        gate.dismiss_pending()
        await asyncio.gather(replaying, return_exceptions=True)
        raise
