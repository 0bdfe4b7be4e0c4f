"""A conversation with a Claude Code agent."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from opencli_nb.agent import runner
from opencli_nb.agent.approvals import Approve
from opencli_nb.agent.hidden import Secrets
from opencli_nb.agent.modes import Policy
from opencli_nb.agent.profile import Profile
from opencli_nb.chat import registry
from opencli_nb.chat.attributes import ChatAttributes
from opencli_nb.chat.driver import Driver
from opencli_nb.chat.events import Event
from opencli_nb.chat.following import adopt, turns_taken_elsewhere
from opencli_nb.chat.host import current_host, running_notebook
from opencli_nb.chat.job import Job
from opencli_nb.chat.opening import find_state, saved_state
from opencli_nb.chat.options import Options, apply_options
from opencli_nb.chat.setup import Setup
from opencli_nb.chat.state import State
from opencli_nb.chat.surroundings import look_around
from opencli_nb.chat.turn import Turn
from opencli_nb.config import trust
from opencli_nb.config.folders import PathLike
from opencli_nb.conversation import model as conversations
from opencli_nb.conversation.model import Mode
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Grant, Request
from opencli_nb.conversation.tools import label, target
from opencli_nb.conversation.unsent import is_unsent
from opencli_nb.errors import OpencliError
from opencli_nb.masking.shown_text import shown_text
from opencli_nb.saved.chats import delete_chat
from opencli_nb.text import encodable
from opencli_nb.values.attachments import in_full, summarise

if TYPE_CHECKING:
    import pandas as pd

    from opencli_nb.saved.departments import Department

LONGEST_PROMPT = 10_000_000  # characters; far more than any model takes


class Chat(ChatAttributes):
    """A conversation with the real `claude`, in one folder. As a cell's value it is a widget.

    A `name` gives the same chat again, in this folder, after a rerun or a restart; `fresh` starts
    it over. `resume` continues any Claude Code conversation by its id. `approve` answers requests
    in a person's place. `kernel` lets the agent see and use the kernel, and `tools` hands it your
    own typed functions. `record` names a folder in which turns are recorded and replayed.
    `secrets` names variables and files that the sandbox should not hide, such as `["HF_TOKEN"]`.
    """

    def __new__(
        cls,
        name: str | None = None,
        *,
        folder: PathLike | None = None,
        mode: Mode | None = None,
        model: str | None = None,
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
        profile: Profile | None = None,
    ) -> Chat:
        given = {key: value for key, value in locals().items() if key != "cls"}
        options = Options(**current_host().settle(given))
        found = find_state(options)
        chat = found if isinstance(found, Chat) else cls._around(found, options.profile)
        apply_options(chat._driver, options)
        return registry.add(chat)

    @classmethod
    def _around(cls, state: State, profile: Profile | None) -> Chat:
        chat, header = object.__new__(cls), state.header
        policy = Policy(header.mode, state.folder, profile or Profile(), grants=header.grants)
        policy.read_folders = [*map(Path, header.read_folders)]
        policy.secrets = header.secrets
        policy.notebook = running_notebook()
        chat._state = state
        chat._driver = Driver(chat, state, policy, Setup(header))
        live = chat._driver.connection.note_other_holders()
        if state.saved:
            adopt(state, turns_taken_elsewhere(header), still_live=live)
        if not chat.background:
            look_around(state)
        return chat

    # Talking

    def send(
        self, prompt: str, *, attach: Mapping[str, object] | None = None, schema: Any = None
    ) -> Turn:
        """Queue a message and return at once."""
        return self._send(prompt, attach, schema)

    def ask(
        self,
        prompt: str,
        *,
        attach: Mapping[str, object] | None = None,
        schema: Any = None,
        timeout: float | None = None,
    ) -> Turn:
        """Send a message and wait. Raises `AgentError` unless the turn did what was asked."""
        return self._send(prompt, attach, schema, timeout=timeout).wait().check()

    def send_again(self, turn_id: str) -> Turn:
        """Send a turn's message as it was then. One that was never sent makes way for it."""
        earlier = self.turn(turn_id)
        job = earlier._job
        if is_unsent(job.record) and not runner.call(self._state.confirm_unsent, job.record):
            raise OpencliError("That message has been sent or withdrawn in another kernel.")
        attachments = in_full(job.record, list(self._state.turns))
        again = self._send(
            job.record.prompt, None, job.schema, allowed=job.allowed, ready=attachments
        )
        if is_unsent(job.record):
            earlier.withdraw()
        return again

    def stop(self) -> None:
        """End the running turn and background work. Queued messages are not sent."""
        for job in runner.call(self._driver.stop):
            Turn(self._driver, job).stop()  # which waits for it

    def close(self) -> None:
        """End the process. The chat stays, and another message resumes it."""
        closing = runner.submit(self._driver.close())
        if not runner.on_runner():
            closing.result()
        self._state.untold.tell()

    def delete(self) -> None:
        """Delete our copy of the chat, and the copies of files that only it needed for reverts.

        Claude Code's transcript stays.
        """
        from opencli_nb.saved.forgetting import forget_files

        async def close_and_forget() -> None:
            await self._driver.close()
            self._state.changed()
            if is_ours:
                await asyncio.to_thread(forget_files, self._state.header)

        is_ours = self._state.file is not None  # else another chat may have its name by now
        if is_ours:
            self._detach()
            delete_chat(self.id)
        forgetting = runner.submit(close_and_forget())
        if not runner.on_runner():
            forgetting.result()

    def warm(self) -> None:
        """Start the process now, so that the first message need not wait for it."""
        runner.soon(self._driver.warm)

    def catch_up(self) -> None:
        """Show what the conversation has gained in another program, such as a terminal."""
        catching_up = runner.submit(self._driver.catch_up())
        if not runner.on_runner():
            catching_up.result()

    def rest(self) -> None:
        """End the process now, unless it has work. Another message resumes the chat."""
        runner.soon(self._driver.rest)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Approving

    @property
    def requests(self) -> list[Request]:
        """What waits for an answer now."""
        waiting = list(self._driver.gate.pending.values())
        return [request for request, future in waiting if not future.done()]

    def answer(self, request_id: str, decision: Decision) -> None:
        runner.call(self._driver.gate.answer, request_id, decision)

    def allow(self, request: Request, decision: Allow | None = None) -> Turn:
        """Allow a refused request once, and have the agent continue."""
        if request.kind in LEAVES_SANDBOX and not (decision and decision.outside):
            raise OpencliError(
                "That request leaves the sandbox. If you mean it: "
                "chat.allow(request, oc.Allow(outside=True))"
            )

        def take_off_its_step() -> None:
            if decision and decision.remember:
                self._driver.gate.remember(request)
            for turn in self._state.turns:
                for step in turn.steps:
                    if step.request and step.request.id == request.id:
                        step.request = None
                        self.amend(turn, step)

        runner.call(take_off_its_step)
        what = f"{label(request.tool)} {target(request.input, str(self.folder))[:200]}".strip()
        # The agent wrote `what`, so it must not reach for files or variables with an `@`.
        prompt = f"I now allow the refused step ({what}). Repeat it exactly, and continue."
        return self._send(prompt.replace("@", "(at)"), allowed=[request])

    @property
    def grants(self) -> list[Grant]:
        """What "Allow for this chat" has allowed."""
        return list(self._state.header.grants)

    def revoke(self, grant: Grant | str) -> None:
        """Take back a grant, given as one of `grants` or by its program or tool."""
        kept = [g for g in self.grants if grant not in (g, str(g), g.program or g.tool)]
        if kept == self.grants:
            held = ", ".join(map(str, self.grants)) or "none"
            raise OpencliError(f"This chat has no grant for {grant}. Its grants: {held}.")
        self._driver.gate.policy.grants = kept
        self._set(grants=kept)

    @property
    def confined(self) -> bool | None:
        """Whether commands run in the sandbox; None until the process has started."""
        return self.mode != "allow-all" and self._driver.gate.policy.confined

    @property
    def untrusted(self) -> list[str]:
        """The folder's own hooks, MCP servers and settings, which are off until it is trusted."""
        return self._driver.setup.kept_off(self.folder)

    def trust_folder(self) -> None:
        """Let the folder's own programs run, from the next message on."""
        trust.trust(self.folder)
        self._driver.setup.forget_trust()
        runner.soon(self._state.changed)

    # What has happened

    @property
    def conversation(self) -> conversations.Conversation:
        return self._state.conversation

    @property
    def turns(self) -> list[Turn]:
        return [self._handle(record) for record in list(self._state.turns)]

    def turn(self, turn_id: str) -> Turn:
        for record in reversed(self._state.turns):
            if record.id == turn_id:
                return self._handle(record)
        raise OpencliError(f"This chat has no turn {turn_id}.")

    @property
    def changes(self) -> pd.DataFrame:
        from opencli_nb.catalog.frames import changes_frame
        from opencli_nb.masking.shown_tables import shown_table

        return shown_table(changes_frame(self.conversation))

    def amend(self, turn: conversations.Turn, step: conversations.Step) -> None:
        """On the runner: a step changed after its turn was over."""
        self._state.save(turn)
        self._state.step_changed(turn, step)

    def subscribe(self, listener: Callable[[Event], object]) -> Callable[[], None]:
        """Call `listener`, on the runner, at each change. Returns the function that ends that."""
        return self._state.listeners.add(listener)

    def _ipython_display_(self) -> None:
        current_host().display(self)

    def __repr__(self) -> str:
        title = shown_text(self.title or self.name or "New chat")
        return (
            f"<Chat {title!r} in {self.folder.name}: {self.mode}, {len(self._state.turns)} turns>"
        )

    def _send(
        self,
        prompt: str,
        attach: Mapping[str, object] | None = None,
        schema: Any = None,
        *,
        allowed: Sequence[Request] = (),
        timeout: float | None = None,
        ready: list[conversations.Attachment] | None = None,
    ) -> Turn:
        if not isinstance(prompt, str) or not prompt.strip():
            raise OpencliError("A prompt must be some text. Send values with `attach=`.")
        if len(prompt) > LONGEST_PROMPT:
            raise OpencliError("That prompt is too long. Save it in the folder and name the file.")
        host, driver, profile = current_host(), self._driver, self._driver.gate.policy.profile
        prompt = encodable(prompt)
        record = conversations.Turn(id=str(uuid.uuid4()), prompt=prompt, status="queued")
        record.attachments = ready or []
        literal = profile.verbatim or ready is not None
        named = {} if literal else host.mentions(prompt, self.folder)
        if items := {**named, **(attach or {})}:
            earlier = [] if profile.separate_turns else self._state.attachments_in_context()
            recorded = driver.setup.replayer is not None
            record.attachments = summarise(items, earlier=earlier, digests=recorded)
        job = Job(record, allowed=list(allowed), timeout=timeout)
        if schema is not None:
            from opencli_nb.values.schemas import Schema

            job.schema = schema if isinstance(schema, Schema) else Schema(schema)
        if not self.background:
            job.someone_can_answer = runner.on_runner() or host.present(self, record)
        runner.call(driver.enqueue, job)
        return Turn(driver, job)

    def _handle(self, record: conversations.Turn) -> Turn:
        if (job := self._driver.jobs.get(record.id)) is None:  # from before this process
            job = Job(record)
            job.future.set_result(None)
        return Turn(self._driver, job)

    def _detach(self) -> None:
        runner.call(setattr, self._state, "file", None)
        registry.remove(self.id)


def open_saved(chat_id: str) -> Chat:
    if chat := registry.find(chat_id=chat_id):
        return chat
    if not (state := saved_state(chat_id)):
        raise OpencliError(f"There is no saved chat {chat_id}. It may have been deleted.")
    return registry.add(Chat._around(state, None))
