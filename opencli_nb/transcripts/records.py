"""The lines of a transcript, as far as we use them. All other fields are skipped unparsed."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, TypedDict

from msgspec import Meta, Raw, Struct, field, json
from msgspec.structs import astuple

from opencli_nb.conversation import answers
from opencli_nb.conversation.pricing import FAST, IN_US
from opencli_nb.conversation.prompts import Said, is_hook_feedback, makes_a_title, read_user_text
from opencli_nb.conversation.tools import TARGET_KEYS

# Far above any real count, and low enough that sums stay within 64 bits.
Count = Annotated[int, Meta(ge=0, lt=2**40)] | None
NULL = Raw(b"null")
COMPACTED = "Conversation compacted"
UNNAMED_AGENT = "sidechain"  # the first versions gave subagents no id
UNNAMED_ADVISOR = "advisor"
PricedNumbers = tuple[str, int, int, int, int, int, int]
TITLE_TYPES = ("custom-title", "ai-title", "summary")  # the first that a file has is its title
BEST_TITLE = 3
_NO_OTHER_AUTHOR = ("", "human", "unclassified")  # any other origin is an agent or a program
_OTHER_AGENTS = ("peer", "coordinator")  # their messages wake the agent, even if marked `isMeta`
_OLD_LIMIT = re.compile(
    r"You've hit your [\w ]{,20}limit|(?:Claude AI usage|5-hour|Weekly) limit reached"
)
_OLD_REFUSALS = (
    b"\"The user doesn't want to proceed with this tool use",
    b'"Claude requested permissions to',
    b'"Permission to use ',
)


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = 0


class ServerTools(Struct, gc=False):
    web_search_requests: Count = 0


class RequestCounts(Struct, gc=False):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation: CacheWrites | None = None
    server_tool_use: ServerTools | None = None
    speed: str | None = None
    inference_geo: str | None = None

    def priced_numbers(self, model: str) -> PricedNumbers:
        """The name to find prices by, then as in `Tokens`, which is too slow for every line."""
        written = self.cache_creation_input_tokens or 0
        for_an_hour = (self.cache_creation and self.cache_creation.ephemeral_1h_input_tokens) or 0
        if self.speed == "fast":
            model += FAST
        if self.inference_geo == "us":
            model += IN_US
        return (
            model,
            self.input_tokens or 0,
            self.output_tokens or 0,
            written if written > for_an_hour else for_an_hour,
            self.cache_read_input_tokens or 0,
            for_an_hour,
            (self.server_tool_use and self.server_tool_use.web_search_requests) or 0,
        )


class Iteration(RequestCounts, gc=False):
    type: str = ""
    model: str | None = None


class Counts(RequestCounts, gc=False):
    iterations: list[Iteration] | None = None

    def advice(self, response_id: str) -> dict[str, PricedNumbers]:
        """The requests to an advisor, which the response's own counts leave out, by an id of ours.

        As in Claude Code's totals, an advisor runs where the response does, but at its own speed.
        """
        found: dict[str, PricedNumbers] = {}
        for request in self.iterations or ():
            if request.type == "advisor_message":
                request.inference_geo = self.inference_geo
                key = f"{response_id}:advisor-{len(found) + 1}"
                found[key] = request.priced_numbers(request.model or UNNAMED_ADVISOR)
        return found


class ModelTotals(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    for_an_hour: Count = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0

    def numbers(self) -> list[int]:
        """As in `Tokens`."""
        return [count or 0 for count in astuple(self)]


Targets = TypedDict("Targets", dict.fromkeys(TARGET_KEYS, Any), total=False)  # type: ignore[misc]


class CommonBlock(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Targets | None = None
    tool_use_id: str = ""
    is_error: bool | None = False


class Block(CommonBlock, gc=False):
    input: Raw = NULL  # type: ignore[assignment]
    content: Raw = NULL
    source: Raw = NULL


class BareMessage(Struct, gc=False):
    id: str = ""
    model: str = ""
    usage: Counts | None = None


class CommonMessage(BareMessage, gc=False):
    content: list[CommonBlock] | str = ""


class FullMessage(BareMessage, gc=False):
    content: str | list[Block] = ""

    def blocks(self) -> list[Block]:
        content = self.content
        return [Block("text", content)] if isinstance(content, str) else content


class Details(TypedDict, total=False):
    """Of a tool's structured result, what tells of a change, a todo, a subagent or a commit."""

    type: Any
    filePath: Any
    content: Any
    structuredPatch: Any
    notebook_path: Any
    old_source: Any
    new_source: Any
    task: Any
    agentId: Any
    persistedOutputPath: Any
    gitOperation: Any
    reportedAt: Any


class Origin(Struct, gc=False):
    kind: str = ""


class Fork(Struct, gc=False, rename="camel"):
    session_id: str = ""
    message_uuid: str = ""


class Attached(Struct, gc=False, rename="camel"):
    type: str = ""
    prompt: str | list[Block] = ""
    command_mode: str = "prompt"
    is_meta: bool | None = False
    origin: Origin | None = None
    source_uuid: str = field(default="", name="source_uuid")  # the id that it was sent with


class OutputConfig(Struct, gc=False):
    effort: str | int | None = None


class RequestParams(Struct, gc=False):
    model: str = ""
    output_config: OutputConfig = field(default_factory=OutputConfig)


class LoggedRequest(Struct, gc=False, rename="camel"):
    """An `api-request` record, which later versions write before they send one."""

    params: RequestParams
    query_source: str = ""

    @property
    def is_of_the_main_agent(self) -> bool:
        return self.query_source.startswith(("sdk", "repl_main_thread"))


class BareRecord(Struct, gc=False, rename="camel"):
    """Enough of a line to count a response's tokens."""

    is_sidechain: bool | None = False
    agent_id: str | None = None
    type: str = ""
    message: BareMessage | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    session_id: str = ""
    git_branch: str | None = None
    request_session_id: str | None = None
    forked_from: Fork | None = None
    attachment: Attached | None = None
    subtype: str = ""
    is_imported: bool = False  # history that we wrote for a resume; it counts with its original

    @property
    def made_in(self) -> str:
        """The conversation in which a response was made. A fork's first ones are copies."""
        fork = self.forked_from
        return fork.session_id if fork else self.request_session_id or self.session_id


class CommonRecord(BareRecord, gc=False):
    """Enough for a response, or a result that is no error. Each field slows every line."""

    message: CommonMessage | None = None
    tool_use_result: Details | str | list[Raw] | None = None
    effort: str | int | None = None


class Record(CommonRecord, gc=False):
    message: FullMessage | None = None  # type: ignore[assignment]
    uuid: str = ""
    cwd: str = ""
    entrypoint: str = ""
    parent_uuid: str | None = ""  # None starts a branch; "" is unknown
    logical_parent_uuid: str | None = None
    # user
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    prompt_source: str | None = None
    origin: Origin | None = None
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    # the other types
    is_api_error_message: bool | None = False
    api_error: str | None = None
    thinking_display: str | None = None
    level: str | None = None
    original_model: str = ""
    fallback_model: str = ""
    content: Raw = NULL
    custom_title: str = ""
    ai_title: str = ""
    summary: str = ""
    start_time: Annotated[float, Meta(ge=0, lt=2**42)] = 0
    model_usage: dict[str, ModelTotals] | None = None

    @property
    def time(self) -> float:
        """In seconds since the epoch; 0 if the line has none."""
        return self.timestamp.timestamp() if self.timestamp else 0

    @property
    def title(self) -> str:
        return self.custom_title or self.ai_title or self.summary

    @property
    def was_stopped(self) -> bool:
        """Whether it is the result of a call that was stopped while it ran."""
        return self.tool_call_ended == "stopped_during_run"

    def blocks(self) -> list[Block]:
        return self.message.blocks() if self.message else []

    def user_blocks(self) -> list[Block]:
        """What was sent: in a `user` line, or typed while a tool ran, which has no such line."""
        if self.type == "user" and self.message:
            return self.message.blocks()
        queued = self.attachment
        if queued and queued.type == "queued_command" and not queued.is_meta:
            return FullMessage(content=queued.prompt).blocks()
        return []

    def said(self) -> tuple[Said, str]:
        """What its `user_blocks` are, and their words."""
        blocks = self.user_blocks()
        kinds = {block.type for block in blocks}
        queued = self.attachment
        origin = self.origin or (queued and queued.origin)
        author = origin.kind if origin else ""
        if not blocks or "tool_result" in kinds:
            return "context", ""
        if self.is_meta:
            if notice := answers.notice_of_note(blocks[0].text):
                return "feedback", notice
            if author not in _OTHER_AGENTS:
                return "context", ""
        texts = [block.text for block in blocks if block.type == "text"]
        if self.is_compact_summary:
            return "summary", "\n".join(texts)
        said, text = read_user_text(texts)
        if said == "context":
            return ("prompt" if "image" in kinds or "document" in kinds else "context"), ""
        from_a_person = author == "human" or self.prompt_source in ("typed", "sdk")
        if not from_a_person and is_hook_feedback(text):
            return "feedback", text
        if author not in _NO_OTHER_AUTHOR or self.prompt_source == "system":
            said = "background"
        if queued and (said != "prompt" or queued.command_mode != "prompt"):
            return "feedback", text
        return said, text

    def asks_for_the_rest(self) -> bool:
        """Whether the text after this line goes on from the text before it."""
        notes = self.user_blocks() if self.is_meta else []
        return bool(notes) and answers.asks_for_the_rest(notes[0].text)

    def notice(self) -> str:
        """What a `system` line has to tell a person. Most have nothing."""
        if self.subtype == "compact_boundary":
            return COMPACTED
        if self.subtype not in answers.ANNOUNCEMENTS:
            return ""
        try:
            content = json.decode(self.content, type=str)
        except ValueError:  # damaged, or not text
            return ""
        return answers.notice_of_announcement(self.subtype, self.level, content)

    def hit_the_limit(self) -> bool:
        """Whether an API error is a plan's limit. Earlier versions say so only in words."""
        texts = (block.text for block in self.blocks())
        return self.api_error == "usage_limit_reached" or any(map(_OLD_LIMIT.match, texts))

    def denies(self, result: Block) -> bool:
        """Whether the call was refused. One stopped while it ran is stored much the same."""
        if not result.is_error or self.was_stopped:
            return False
        return bool(self.tool_denial_kind) or bytes(result.content).startswith(_OLD_REFUSALS)


def title_type(titles: Mapping[str, str]) -> str:
    """Which of a file's stored titles, by their types, is its title. Empty if none is."""
    return next(filter(titles.get, TITLE_TYPES), "")


def title_rank(said: Said, text: str) -> int:
    """With no stored title, the first words of the highest rank give one. Those of 0 never do."""
    if said == "prompt" and text:
        return BEST_TITLE if makes_a_title(text) else 2
    return 1 if said == "command" else 0
