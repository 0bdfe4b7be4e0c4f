"""What passes between processes, beyond the commands and events of `chat/protocol.py`."""

from typing import Literal

from msgspec import Struct

from opencli_nb.agent.environment import Environment
from opencli_nb.agent.python_tools import ToolResult
from opencli_nb.chat import protocol
from opencli_nb.chat.setup import Span
from opencli_nb.conversation.model import Json, Step, Todo, Turn
from opencli_nb.conversation.requests import Decision, Request
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.wire.messages import Command, Message

# To an owner


class Watch(Command[bool]):
    """The first command of a connection. False if the chat is not, or no longer, owned there."""

    chat_id: str
    has_cells: bool  # the watcher is a kernel, whose user's own code may write files


class ToolOffer(Struct):
    name: str
    description: str
    input_schema: Json


class Lend(Command[None], kw_only=True, omit_defaults=True):
    """What the watcher's `Chat(...)` was given that cannot travel. It replaces its earlier loan."""

    approves: bool = False
    functions: list[ToolOffer] = []
    kernel_tools: list[ToolOffer] = []
    budget_usd: float | None = None


class Inherit(Command[None]):
    """The environment of the program that detached the chat, as it is now."""

    environment: Environment


class LetGo(Command[bool]):
    """Leave the chat to the watcher. False if it has work."""


ToOwner = Watch | Lend | Inherit | LetGo | protocol.OwnersCommand

# To a watcher


class RunTool(Command[ToolResult]):
    server: Literal["python", "kernel"]
    name: str
    arguments: Json


class AskApprove(Command[Decision]):
    request: Request


class CheckValue(Command[str]):
    """Answered with what the type of that turn's `schema=` has against it, if anything."""

    turn_id: str
    value: Json


class GetCellTimes(Command[list[Span]]): ...


ToWatcher = RunTool | AskApprove | CheckValue | GetCellTimes


class WholeChat(Message):
    """The first event."""

    state: protocol.ChatState
    turns: list[Turn]


class TextGrew(Message):
    """So that a token costs the same in a long answer as in a short one."""

    turn_id: str
    step_id: str
    text: str


class StepPlaced(Message):
    turn_id: str
    step: Step
    todos: list[Todo]  # the turn's, which a step may have changed


class StepRemoved(Message):
    turn_id: str
    step: Step


Steps = TextGrew | StepPlaced | StepRemoved
FromOwner = WholeChat | Steps | protocol.Event

# To the service


class Inheritance(Struct):
    """What work in the service keeps of the program that asked for it."""

    environment: Environment
    notebook: str | None


class Adopt(Command[None]):
    """Own this chat, unless someone does, for at least as long as this connection lasts."""

    header: ChatHeader
    turns: list[Turn]  # if it has no saved copy
    inheritance: Inheritance  # unless the service still has one for the chat
    is_saved: bool
