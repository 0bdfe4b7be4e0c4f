"""The values that a live chat, a transcript and a recording all become.

Saved chats and recordings store these structs, so renaming or retyping a field changes those
formats. Times are seconds since the epoch.
"""

from typing import Any, Literal

from msgspec import Struct, field

from opencli_nb.conversation.requests import Mode as Mode
from opencli_nb.conversation.requests import Request
from opencli_nb.conversation.tools import ToolCall

Json = dict[str, Any]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
Status = Literal["working", "approval", "waiting", "todos", "resting"]
# "steer" is a message of the user's that went in while the turn was running.
StepKind = Literal["text", "thinking", "tool", "summary", "notice", "steer"]
StepStatus = Literal["running", "done", "error", "denied", "stopped"]
TurnStatus = Literal["queued", "running", "done", "stopped", "failed"]
OwnerKind = Literal["kernel", "script", "service"]
Action = Literal["added", "changed", "deleted", "renamed"]
# Why a change may not be the agent's.
Doubt = Literal["", "other-chat", "background", "editor", "cell", "interrupted"]
# Whether git would have shared a file when it changed; "withheld": this copy has lost its diff.
Sharing = Literal["unknown", "open", "private", "withheld"]

WRAPPER = "value"  # a tool's input is an object, so any other answer travels under this key
# Claude Code stores this with the product's own runs, such as the rows of `map`.
BACKGROUND_ENTRYPOINT = "sdk-py-opencli-nb-background"
_CUT_OFF: dict[OwnerKind, str] = {
    "kernel": "This turn was cut off when its kernel was restarted or shut down.",
    "script": "This turn was cut off when the program that ran it ended.",
    "service": "This turn was cut off when the background service ended.",
}


class Usage(Struct, kw_only=True, omit_defaults=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    cost_usd: float | None = None  # unknown is never 0
    unpriced_tokens: int = 0

    @property
    def tokens(self) -> int:
        cached = self.cache_write_tokens + self.cache_read_tokens
        return self.input_tokens + self.output_tokens + cached


class Image(Struct):
    media_type: str
    data: str  # base64


class Attachment(Struct, kw_only=True, omit_defaults=True):
    """Exactly what left the kernel for one item."""

    name: str
    kind: str  # "DataFrame", "figure", "cell", ...
    text: str = ""
    image: Image | None = None
    digest: str = ""  # of the whole value, not of `text`; only recorded chats need it
    unchanged: bool = False  # the agent has it already, so only the name was sent


class Todo(Struct, kw_only=True, omit_defaults=True):
    text: str
    status: str = "pending"  # or "in_progress", "completed"
    id: str = ""


class Change(Struct, kw_only=True, omit_defaults=True):
    path: str  # relative to the folder when inside it; that of a folder ends in "/"
    action: Action
    added: int = 0
    removed: int = 0
    is_counted: bool = True  # else it is not known how many lines changed, and both are 0
    source: Literal["tool", "folder"] = "tool"  # "folder": only a snapshot saw it
    diff: str = ""
    tool_use_id: str | None = None
    agent_id: str | None = None
    old_path: str | None = None
    before: str | None = None  # ids of the content in the snapshot store
    after: str | None = None
    note: str = ""  # why there is no diff or no copy
    uncertain: Doubt = ""  # why it may be someone else's work
    folders: dict[str, int] = {}  # those above it that came or went with it, and their modes
    reverted: bool = False
    sharing: Sharing = "unknown"
    made_from: str | None = None  # the id of private content whose lines it repeats

    @property
    def paths(self) -> list[str]:
        """Its path and, after a rename, the one that it had."""
        return [self.path, self.old_path] if self.old_path else [self.path]


class CellChange(Struct, kw_only=True, omit_defaults=True):
    """What a turn did to one cell, with the notebook tools."""

    path: str  # of the notebook; relative to the folder when inside it
    id: str
    number: int  # from the top, afterwards; for one that was deleted, before
    action: Literal["added", "changed", "deleted", "moved"]
    added: int = 0
    removed: int = 0
    diff: str = ""
    reverted: bool = False

    @property
    def name(self) -> str:
        """What a revert takes to mean it."""
        which = {"added": "new cell", "deleted": "old cell"}.get(self.action, "cell")
        return f"{self.path} {which} {self.number}"

    @property
    def heading(self) -> str:
        return f"Cell {self.number}, {self.action}"


class Step(Struct, kw_only=True, omit_defaults=True):
    """One thing the agent said or did. A tool step's id is its `tool_use_id`."""

    id: str
    kind: StepKind
    status: StepStatus = "done"  # on a notice, "error" marks a failure
    text: str = ""
    commentary: bool = False  # on thinking: words for the user between tool calls, not reasoning
    afresh: bool = False  # on text: the text just before it is an earlier response's
    parent: str | None = None  # the step that started this one's subagent
    agent_id: str | None = None
    timestamp: float | None = None
    duration: float | None = None
    waited: float = 0  # the part of `duration` before it could run, as for an approval
    tool: str = ""
    input: Json = {}
    output: str = ""
    images: list[Image] = []
    attachments: list[Attachment] = []  # of a steered message
    change: Change | None = None  # what an edit tool reported
    request: Request | None = None  # kept on a refused step until someone allows it

    @property
    def call(self) -> ToolCall:
        """What kind of thing its tool does, and to which paths or with which command."""
        return ToolCall(self.tool, self.input)


class AnswerText(Struct, gc=False, array_like=True):
    """The main agent's last unbroken run of text. Tell it what happened, in order.

    A prompt, a tool call, a notice, a summary or a new response breaks a run, unless that response
    is the rest of one that was cut. Thinking and commentary neither belong to a run nor break it.
    """

    text: str = ""
    is_open: bool = False  # the next text belongs to the same run
    is_cut: bool = False  # the next text goes on where this one stops, perhaps in mid-word
    block_start: int = 0  # where the last block begins in `text`
    response: str = ""  # the id of the one that gave the latest text

    def add(self, text: str, response: str = "") -> None:
        if self.is_cut and self.is_open:
            self.text += text
        elif self.is_cut:  # a notice came between, so a new run starts with the block that was cut
            self.text = self.text[self.block_start :] + text
            self.block_start = 0
        elif not text.strip():
            return
        elif self.is_open and response == self.response:
            self.text += f"\n\n{text}"
            self.block_start = len(self.text) - len(text)
        else:
            self.text = text
            self.block_start = 0
        self.response = response
        self.is_open = True
        self.is_cut = False

    def cut(self) -> None:
        """The output limit was reached, and Claude Code has asked for the rest."""
        self.is_cut = self.is_cut or self.is_open

    def interrupt(self) -> None:
        """A notice or a summary came. Text that was cut still gets its rest."""
        self.is_open = False

    def end(self) -> None:
        """A tool call or a prompt came."""
        self.is_open = False
        self.is_cut = False


class Replayed(Struct, kw_only=True):
    recorded_at: float
    checked: str  # what was compared, in words
    masked_answer: bool = False  # so the turn has no `text` to give to a program


class Replaced(Struct, kw_only=True, frozen=True):
    """Turns that a retry took back. They are stored apart, and can be brought back."""

    id: str
    turn_id: str  # of the first of them
    prompt: str  # the start of that one's
    turns: int
    model: str = ""


class Turn(Struct, kw_only=True, omit_defaults=True):
    """A prompt and all that followed from it. Subagents' steps are in `steps` too."""

    id: str
    prompt: str = ""  # empty when background work started the turn
    attachments: list[Attachment] = []
    steps: list[Step] = []
    status: TurnStatus = "done"
    error: str = ""  # the cause and the remedy, when failed
    failure: str = ""  # its kind, if the API failed it: "usage_limit", "billing_error", ...
    resets_at: float | None = None  # of the plan's limit at which it failed
    started: float | None = None
    duration: float | None = None
    model: str = ""
    fallback_from: str = ""  # the chosen model, if Claude Code put `model` in its place
    usage: Usage = field(default_factory=Usage)
    changes: list[Change] = []
    cells: list[CellChange] = []
    todos: list[Todo] = []  # the list as this turn left it; empty if it did not touch it
    schema: Json | None = None  # as it was sent, so that a retry can ask for the same
    value: Any = None  # the JSON that a schema asked for
    wrapped: bool = False  # that is an object, with what was asked for under `WRAPPER`
    replayed: Replayed | None = None
    running_in: OwnerKind | None = None  # kept if that process ended before the turn did
    steers: bool = False  # while it is queued: it is to go in at the running turn's next step
    plans: bool = False  # it began in plan mode
    context_tokens: int | None = None  # what the conversation took up when it ended
    replaced: list[Replaced] = []  # what else has stood in its place, oldest first

    @property
    def all_attachments(self) -> list[Attachment]:
        """Its own, and then those of the messages that went in while it ran."""
        return [*self.attachments, *(item for step in self.steps for item in step.attachments)]

    @property
    def steered_ids(self) -> list[str]:
        """Of the messages that went in while it ran."""
        return [step.id for step in self.steps if step.kind == "steer"]

    @property
    def plan(self) -> str:
        """The last plan that it put to the user."""
        return next((step.call.plan for step in reversed(self.steps) if step.call.plan), "")

    @property
    def unwrapped_value(self) -> Any:
        is_wrapped = self.wrapped and isinstance(self.value, dict)
        return self.value.get(WRAPPER) if is_wrapped else self.value

    @property
    def cut_off(self) -> str:
        """Why it has no end, if its owner went away in the middle of it."""
        return _CUT_OFF[self.running_in] if self.running_in and self.status == "stopped" else ""

    @property
    def finished(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def is_unsent(self) -> bool:
        """Whether its message was still queued at a stop or a restart."""
        never_began = self.started is None and not self.steps
        return self.status == "stopped" and bool(self.prompt) and never_began

    @property
    def text(self) -> str:
        """The answer: the main agent's last unbroken run of text."""
        answer = AnswerText()
        for step in self.steps:
            if step.parent is not None or step.kind == "thinking":
                continue
            if step.kind != "text" or step.afresh:
                answer.end()
            if step.kind == "text":
                answer.add(step.text)
        return answer.text


class Conversation(Struct, kw_only=True, omit_defaults=True):
    session_id: str | None = None
    title: str = ""
    folder: str = ""
    turns: list[Turn] = []
    scripted: bool = False  # a script stood in for the model


def may_have_steered(turns: list[Turn]) -> set[str]:
    """The ids of a chat's messages that began no turn. A killed owner leaves them as unsent."""
    never_began = {turn.id for turn in turns if turn.started is None}
    return never_began.union(*(turn.steered_ids for turn in turns))
