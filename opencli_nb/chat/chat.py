"""The handle that a program has on a chat. It only sends commands and hears events."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.hidden import Secrets, check_secrets
from opencli_nb.agent.modes import check_mode
from opencli_nb.chat import protocol
from opencli_nb.chat.caller import Caller
from opencli_nb.chat.composing import compose
from opencli_nb.chat.contents import untrusted_in
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat, open_fork
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import this_program
from opencli_nb.chat.setup import TypedAnswer
from opencli_nb.chat.turn import Turn, begin_turn
from opencli_nb.config.folders import PathLike, absolute
from opencli_nb.conversation import model as conversations
from opencli_nb.conversation.choices import check_effort, check_model
from opencli_nb.conversation.model import Effort, Mode
from opencli_nb.conversation.requests import Allow, Decision, Deny, Grant, Request
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.saved.departments import Department
from opencli_nb.values.schemas import Schema

if TYPE_CHECKING:
    import pandas as pd

_handles: WeakValueDictionary[int, Chat] = WeakValueDictionary()  # by their link's `id()`


class Chat:
    """A conversation with the real `claude`, in one folder. As a cell's value it is a widget.

    Args:
        name: Gives the same chat again, in this folder, after a rerun or a restart.
        folder: Where the agent works. By default the setting, or else the current directory.
        mode: One of "read", "plan", "ask", "edit", "sandbox", "unattended" or "allow-all".
        model: Such as "sonnet". By default the one chosen in Claude Code.
        effort: How hard the model thinks: "low", "medium", "high", "xhigh" or "max".
        resume: The id of any Claude Code conversation, or its start, to continue.
        fresh: Start the named chat over.
        instructions: Added to the system prompt.
        read_folders: Other folders that it may read without asking.
        secrets: Variables and files that the sandbox should not hide, such as `["HF_TOKEN"]`.
        budget_usd: The most that it may spend in this process.
        approve: Given each `Request`, in a person's place. Returns a bool, `Allow` or `Deny`.
        department: A department, whose folder, instructions and mode it takes.
        record: A folder in which turns are recorded, and from which they are replayed.
        replay: "auto" replays what matches, "only" never calls the model, "never" always does.
        inputs: Files that a recorded turn depends on, besides those of the folder.
        kernel: Let the agent see and use this Jupyter kernel.
        tools: Your own typed functions, for the agent to call.
        python: The interpreter, or its environment's folder, that the agent's `python` runs.
            It is saved with the chat, until you pass "auto".
        detached: Run it in the background service, so that it outlives this kernel or script.
        notebook: A notebook whose cells the agent may edit and run, or True for this kernel's.
        wait_for_reset: At your plan's limit, wait for its reset and go on, and do not fail.
    """

    _link: ChatLink
    _caller: Caller

    def __new__(
        cls,
        name: str | None = None,
        *,
        folder: PathLike | None = None,
        mode: Mode | None = None,
        model: str | None = None,
        effort: Effort | None = None,
        resume: str | None = None,
        fresh: bool = False,
        instructions: str | None = None,
        read_folders: Sequence[PathLike] = (),
        secrets: Secrets | None = None,
        budget_usd: float | None = None,
        approve: Approve | None = None,
        department: str | Department | None = None,
        record: PathLike | None = None,
        replay: str = "auto",
        inputs: Sequence[PathLike] = (),
        kernel: bool = False,
        tools: Sequence[Callable[..., object]] = (),
        python: PathLike | None = None,
        detached: bool | None = None,
        notebook: PathLike | bool | None = None,
        wait_for_reset: bool | None = None,
    ) -> Chat:
        given = {key: value for key, value in locals().items() if key != "cls"}
        return handle_on(open_chat(Options(**given), this_program()), cls)

    # Talking

    def send(
        self,
        prompt: str,
        *,
        attach: Mapping[str, object] | None = None,
        schema: Any = None,
        steer: bool = False,
    ) -> Turn:
        """Queue a message and return at once.

        Args:
            prompt: In a kernel, `@name` in it attaches that variable.
            attach: Values to send with it, by name, such as `{"df": df}`.
            schema: A type or a JSON Schema that the answer must fit. `turn.value` has it.
            steer: If a turn is running, go in at its next step and become a part of it.
        """
        if steer and schema is not None:
            raise OpencliError("A typed answer needs a turn of its own. Leave out `steer`.")
        return self._send(prompt, attach, schema, None, steer=bool(steer))

    def ask(
        self,
        prompt: str,
        *,
        attach: Mapping[str, object] | None = None,
        schema: Any = None,
        timeout: float | None = None,
    ) -> Turn:
        """Send a message and wait. Raises `AgentError` unless the turn did what was asked.

        Args:
            prompt: In a kernel, `@name` in it attaches that variable.
            attach: Values to send with it, by name, such as `{"df": df}`.
            schema: A type or a JSON Schema that the answer must fit. `turn.value` has it.
            timeout: Seconds after which the turn is stopped.
        """
        return self._send(prompt, attach, schema, timeout).wait().check()

    def stop(self) -> None:
        """End the running turn and background work. Queued messages are not sent."""
        ending = self._link.submit(protocol.Stop()).result()
        for record in list(self._link.conversation.turns):
            if record.id in ending:
                self._turn(record).stop()  # which waits for it

    def fork(self, after: Turn | None = None) -> Chat:
        """A new chat with this one's history and settings, in the same folder. No file changes.

        Args:
            after: The last of `turns` that it has. By default it has all that are over.
        """
        if not isinstance(after, Turn | None):
            raise OpencliError("`after` takes a turn, such as `chat.turns[0]`.")
        forked = self._caller.do(protocol.Fork(after.record.id if after else None))
        return handle_on(open_fork(forked.chat_id, self._link, this_program()), type(self))

    def close(self) -> None:
        """End the process. The chat stays, and another message resumes it."""
        self._caller.do(protocol.Close())

    def detach(self) -> None:
        """Hand the chat to the background service, so that it outlives this kernel or script.

        That happens between turns, so this waits for those that are running or queued.
        """
        self._caller.do(protocol.Detach())
        if not runner.on_runner():
            self._caller.person.wait(self._link, runner.submit(self._link.until_detached()), None)

    @property
    def detached(self) -> bool:
        """Whether its turns run in the background service."""
        state = self._link.state
        return state.header.detached and not state.is_moving

    def delete(self) -> None:
        """Delete our copy of the chat, and the copies of files that only it needed for reverts.

        Claude Code's transcript stays.
        """
        self._caller.do(protocol.Delete())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Approving

    @property
    def requests(self) -> list[Request]:
        """What waits for an answer now."""
        return self._link.state.requests

    def answer(self, request_id: str, decision: Decision | bool) -> None:
        """Answer a request that waits. A second answer changes nothing.

        Args:
            request_id: The `id` of one of `requests`.
            decision: `Allow()`, `Deny()` or a bool, as an `approve` function returns.
        """
        if isinstance(decision, bool):
            decision = Allow() if decision else Deny()
        if not isinstance(decision, Allow | Deny):
            raise OpencliError("Answer a request with oc.Allow() or oc.Deny(), or with a bool.")
        if isinstance(decision, Allow) and decision.mode:
            check_mode(decision.mode)
        self._caller.do(protocol.Answer(request_id, decision))

    def allow(self, request: Request, decision: Allow | None = None) -> Turn:
        """Allow a refused request once, and have the agent continue.

        Args:
            request: One of a turn's `denied`.
            decision: `Allow(outside=True)` to leave the sandbox; `remember=True` also grants it.
                For a plan, `Allow(mode="edit")` says in which mode to carry it out.
        """
        return begin_turn(self._caller, protocol.AllowRefused(request, decision or Allow()))

    @property
    def grants(self) -> list[Grant]:
        """What "Allow for this chat" has allowed."""
        return list(self._link.state.header.grants)

    def revoke(self, grant: Grant | str) -> None:
        """Take back a grant.

        Args:
            grant: One of `grants`, or its program or tool, such as "git".
        """
        self._caller.do(protocol.Revoke(grant))

    @property
    def confined(self) -> bool | None:
        """Whether commands run in the sandbox; None until the process has started."""
        return self._link.state.confined

    @property
    def untrusted(self) -> list[str]:
        """The folder's own hooks, MCP servers and settings, which are off until it is trusted."""
        return untrusted_in(self.folder)

    def trust_folder(self) -> None:
        """Let the folder's own programs run, from the next message on."""
        self._caller.do(protocol.TrustFolder())

    # What can be set

    @property
    def title(self) -> str:
        """The same as in the dashboard and the tables. Set it to "" to remove one of your own."""
        return self._link.state.title

    @title.setter
    def title(self, title: str) -> None:
        if not isinstance(title, str):
            raise OpencliError('`title` takes a string. "" removes one of your own.')
        self._caller.do(protocol.Rename(title))

    @property
    def pinned(self) -> bool:
        return self._link.state.header.pinned

    @pinned.setter
    def pinned(self, pinned: bool) -> None:
        self._caller.do(protocol.SetPinned(bool(pinned)))

    @property
    def mode(self) -> Mode:
        """What the agent may do. A change counts from its next step."""
        return self._link.state.header.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        self._caller.do(protocol.SetMode(check_mode(mode)))

    @property
    def secrets(self) -> list[str]:
        """Variables and files that the sandbox does not hide, from the next step on."""
        return list(self._link.state.header.secrets)

    @secrets.setter
    def secrets(self, secrets: Secrets) -> None:
        self._caller.do(protocol.SetSecrets(check_secrets(secrets)))

    @property
    def model(self) -> str | None:
        """The model that was asked for; None means the user's default."""
        return self._link.state.header.model

    @model.setter
    def model(self, name: str | None) -> None:
        self._caller.do(protocol.SetModel(check_model(name)))

    @property
    def effort(self) -> Effort | None:
        """How hard the model thinks, from the next message on; None leaves it to Claude Code."""
        return self._link.state.header.effort

    @effort.setter
    def effort(self, effort: Effort | None) -> None:
        self._caller.do(protocol.SetEffort(check_effort(effort)))

    @property
    def kernel(self) -> bool:
        """Whether the agent can see and use the kernel, from the next message on."""
        return self._link.state.kernel

    @kernel.setter
    def kernel(self, on: bool) -> None:
        self._caller.do(protocol.SetKernel(on))

    @property
    def folder(self) -> Path:
        """Can be changed until the first message, or when it is gone."""
        return self._link.state.folder

    @folder.setter
    def folder(self, folder: PathLike) -> None:
        self._caller.do(protocol.SetFolder(str(absolute(folder))))

    # What it is, and what has happened

    @property
    def id(self) -> str:
        """Our own id for the chat, which names its saved copy."""
        return self._link.id

    @property
    def name(self) -> str | None:
        return self._link.state.header.name

    @property
    def session_id(self) -> str | None:
        """Claude Code's id for the conversation; None before the first live message."""
        return self._link.state.header.session_id

    @property
    def status(self) -> conversations.Status:
        return self._link.state.status

    @property
    def activity(self) -> str:
        """What it is doing or waiting for at this moment, in words."""
        return self._link.state.activity

    @property
    def notes(self) -> list[str]:
        """What its widget says above the composer, such as that it could not be saved."""
        return self._link.state.notes

    @property
    def turns(self) -> list[Turn]:
        # In one visit to the runner, where each asks how it ended.
        return runner.call(lambda: [*map(self._turn, self._link.conversation.turns)])

    @property
    def changes(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import changes_frame

        return changes_frame(self._link.conversation)

    def _ipython_display_(self) -> None:
        self._caller.person.show(self._link, repr(self))

    def __repr__(self) -> str:
        title = shown_text(self.title or self.name or "New chat")
        count = len(self._link.conversation.turns)
        return f"<Chat {title!r} in {self.folder.name}: {self.mode}, {count} turns>"

    def _send(
        self,
        prompt: str,
        attach: Mapping[str, object] | None,
        schema: Any,
        timeout: float | None,
        *,
        steer: bool = False,
    ) -> Turn:
        setup = self._link.setup
        message = compose(self._link, setup.kernel, prompt, attach)
        message.steer = steer
        message.timeout = None if timeout is None else float(timeout)
        if schema is not None:
            answer = setup.typed_answers[message.new_id] = TypedAnswer(Schema(schema))
            message.wrapped = answer.schema.wrapped
            message.schema = answer.schema.json_schema
        return begin_turn(self._caller, message)

    def _turn(self, record: conversations.Turn) -> Turn:
        return Turn(self._caller, record)

    def _hear(self, event: protocol.Event) -> None:
        self._caller.hear(event)


def handle_on(link: ChatLink, kind: type[Chat] = Chat) -> Chat:
    """The one handle of a link. As its listener, it lasts as long as the link."""
    chat = object.__new__(kind)
    chat._link = link
    chat._caller = Caller(link, this_program().person)
    first = _handles.setdefault(id(link), chat)
    if first is chat:
        link.subscribe(chat._hear)
    return first


def link_of(chat: Chat) -> ChatLink:
    return chat._link  # noqa: SLF001 (this module is its home)
