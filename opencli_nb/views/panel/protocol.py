"""What the panel says beyond a dashboard. Its paths start from the server's root."""

from typing import Literal

from opencli_nb.views.dashboard.protocol import DashboardCommand
from opencli_nb.wire.messages import Command, Message

Form = Literal["sidebar", "dashboard", "chat"]  # the last two are tabs


class OpenPanel(Message, kw_only=True, omit_defaults=True):
    """Comes first on each connection."""

    form: Form
    page: str  # the same after a reload
    looking_at: str
    chat: str | None = None  # what was open
    session: str | None = None  # if that was a conversation that is no saved chat


class LookAt(Command[None]):
    """The document in front, or else the file browser's folder. New chats start from there."""

    path: str


class ChatHere(Command[None]):
    """Open a new chat, unless the open one can work on what is being looked at."""


class ListInSight(Command[None]):
    """Out of sight it only serves to count who waits, which takes far less work."""

    is_in_sight: bool


PanelCommand = DashboardCommand | LookAt | ChatHere | ListInSight
