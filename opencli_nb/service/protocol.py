"""What the service can be told. Its chats are reached as any owner's are."""

from msgspec import Struct

from opencli_nb.chat.remote.protocol import Adopt, Inheritance
from opencli_nb.conversation.model import Status
from opencli_nb.duty.in_service import StartRun, WaitForRun
from opencli_nb.wire.messages import Command


class Keep(Command[None]):
    """Stay, and run the duties that fall due, for as long as the caller waits for the answer.

    That comes only if the service is stopped on purpose.
    """

    name: str  # of the caller
    inheritance: Inheritance  # for those duties
    is_jupyter: bool  # so someone may ask for a table at any moment


class ChatLine(Struct):
    title: str
    folder: str
    status: Status
    is_at_work: bool


class ServiceStatus(Struct, kw_only=True):
    pid: int
    started: float
    chats: list[ChatLine]
    running_duties: list[str]
    keepers: list[str]


class GetStatus(Command[ServiceStatus]): ...


ServiceCommand = Adopt | StartRun | WaitForRun | Keep | GetStatus
