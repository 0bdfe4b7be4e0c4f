"""One transcript as a conversation: the branch that is current, with its subagents."""

import time
from collections.abc import Container
from pathlib import Path

from msgspec import structs

from opencli_nb import places
from opencli_nb.conversation import model, prompts
from opencli_nb.conversation.answers import FALLBACKS, Fallbacks
from opencli_nb.conversation.model import AnswerText, Attachment, Conversation, Image, Step, Turn
from opencli_nb.conversation.pricing import NO_MODEL, OwnPrices, Tokens, add_response
from opencli_nb.conversation.steps import finish_step, step_from_block, todos_after
from opencli_nb.errors import OpencliError
from opencli_nb.transcripts.decoding import read_value, records_in
from opencli_nb.transcripts.prices import Prices
from opencli_nb.transcripts.records import (
    BEST_TITLE,
    TITLE_TYPES,
    UNNAMED_AGENT,
    Block,
    FullMessage,
    PricedNumbers,
    Record,
    title_rank,
    title_type,
)
from opencli_nb.transcripts.subagents import Subagents, subagents_of


def read_conversation(
    path: Path | str, prices: OwnPrices | None = None, *, steered: Container[str] = ()
) -> Conversation:
    """The conversation that `claude --resume` would continue. Damaged lines are passed over.

    A call that has no result is still `running` in the last turn and `stopped` in any other.
    A message that went in during a turn begins another, unless its id is in `steered`.
    """
    path = Path(path)
    try:
        records = list(records_in(path))
    except OSError as error:
        raise OpencliError(f"Cannot read {path}: {error.strerror}.") from error
    folder = next((record.cwd for record in records if record.cwd), "")
    builder = _Builder(folder, steered)
    for record in _current_branch([record for record in records if not record.is_sidechain]):
        builder.add(record)
    builder.add_subagents(subagents_of(path, records))
    turns = builder.finish(Prices(prices))
    return Conversation(session_id=path.stem, title=_title(records), folder=folder, turns=turns)


def reported_changes(turn: Turn, folder: str | Path) -> list[model.Change]:
    """What its edit tools say that they did to the user's files."""
    changes = (step.change for step in turn.steps if step.change)
    return [change for change in changes if not places.is_plan_file(change.path, folder)]


def step_of(block: Block, step_id: str, thinking_display: str | None = None) -> Step | None:
    """The step for one block of a response."""
    values = structs.asdict(block)
    if block.type == "tool_use":
        arguments = read_value(block.input)
        values["input"] = arguments if isinstance(arguments, dict) else {}
    return step_from_block(values, step_id, thinking_display)


def put_result(step: Step, record: Record, result: Block, folder: str) -> None:
    """Finish a call with its stored result."""
    if record.denies(result):
        step.status = "denied"
    content = read_value(result.content)
    details = record.tool_use_result
    finish_step(step, content, is_error=bool(result.is_error), details=details, folder=folder)
    if record.tool_call_ended == "stopped_during_run":
        step.status = "stopped"
    if record.timestamp and step.timestamp:
        step.duration = max(0, round(record.time - step.timestamp, 3))


def _title(records: list[Record]) -> str:
    stored = {record.type: record.title for record in records if record.type in TITLE_TYPES}
    said = (record.said() for record in records if not record.is_sidechain)
    title = ""
    best = 0
    for kind, text in said:
        if (rank := title_rank(kind, text)) > best:
            best = rank
            title = prompts.title_from_prompt(text)
        if best == BEST_TITLE:
            break
    return stored.get(title_type(stored), title)


def _current_branch(records: list[Record]) -> list[Record]:
    """The ancestors of the last message, and the calls and results that ran beside them."""
    position: dict[str, int] = {}
    chain: list[Record] = []
    for record in records:
        is_message = record.type in ("user", "assistant")
        if (record.uuid and record.uuid not in position) or (is_message and not record.uuid):
            position[record.uuid] = len(chain)
            chain.append(record)
    position.pop("", None)
    messages = (n for n, record in enumerate(chain) if record.message or record.user_blocks())
    index = max(messages, default=-1)
    current: set[int] = set()
    while index >= 0 and index not in current:
        current.add(index)
        record = chain[index]
        parent = record.parent_uuid or record.logical_parent_uuid or ""
        if record.parent_uuid is None and not parent and record.subtype != "compact_boundary":
            break
        # Where the parent was lost to damage, the line before stands in for it.
        index = min(position.get(parent, index - 1), index - 1)
    kept = filter(None, (chain[index].message for index in current))
    responses = {message.id for message in kept} - {""}
    return [
        record
        for index, record in enumerate(chain)
        if index in current or _belongs_with(record, responses)
    ]


def _belongs_with(record: Record, responses: set[str]) -> bool:
    """Results are all let through, since one whose call is on another branch finds no step."""
    has_result = any(block.type == "tool_result" for block in record.blocks())
    return has_result or (record.message is not None and record.message.id in responses)


class _Builder:
    def __init__(self, folder: str, steered: Container[str]) -> None:
        self._folder = folder
        self._steered = steered
        self._turns: list[Turn] = []
        self._calls: dict[str, tuple[Turn, Step]] = {}
        self._call_of_agent: dict[str, str] = {}
        self._call_of_brief: dict[str, str] = {}
        self._responses: dict[str, tuple[Turn, str, Tokens, float]] = {}
        self._said: set[tuple[str, str, str]] = set()  # by response, kind and text
        self._todos: list[model.Todo] = []
        self._clock: float | None = None
        self._answer = AnswerText()
        self._last_text: Step | None = None
        self._fallbacks = Fallbacks()

    def add(self, record: Record, under: tuple[Turn, Step] | None = None, agent: str = "") -> None:
        """Add a record of the main agent, or of the subagent that the call `under` started."""
        self._clock = record.time or self._clock
        steps: list[Step] = []
        blocks = record.user_blocks()
        if record.type == "assistant" and record.message:
            turn = under[0] if under else self._turn(record)
            steps = self._response(record, record.message, turn)
        elif any(block.type == "tool_result" for block in blocks):
            self._results(record, blocks)
        elif record.asks_for_the_rest() and not under:
            self._answer.cut()
        elif blocks and not under:
            steps = self._user(record, blocks)
        elif record.notice() and not under:
            steps = [Step(id=record.uuid, kind="notice", text=record.notice())]
            if record.subtype in FALLBACKS:
                self._fallbacks.add(record.original_model, record.fallback_model)
        for step in steps:
            if not under:
                self._follow_answer(step, record)
            turn = under[0] if under else self._turn(record)
            step.timestamp = self._clock
            if under:
                step.parent = under[1].id
                step.agent_id = agent
            if step.kind == "tool":
                if step.id in self._calls:
                    continue
                self._calls[step.id] = turn, step
                if step.call.kind == "subagent":
                    self._call_of_brief[str(step.input.get("prompt"))] = step.id
            turn.steps.append(step)

    def add_subagents(self, agents: Subagents) -> None:
        """One that another subagent started finds its call only once that one is added."""
        while agents:
            waiting = {name: it for name, it in agents.items() if not self._add_subagent(name, *it)}
            if len(waiting) == len(agents):
                return
            agents = waiting

    def finish(self, prices: Prices) -> list[Turn]:
        for turn, model_name, tokens, when in self._responses.values():
            add_response(turn.usage, tokens, prices.rates(model_name), when)
        for turn in self._turns:
            turn.changes = reported_changes(turn, self._folder)
            ends = [s.timestamp + (s.duration or 0) for s in turn.steps if s.timestamp]
            if ends and turn.started:
                turn.duration = max(0, round(max(ends) - turn.started, 3))
            is_over = turn is not self._turns[-1] or turn.status != "done"
            for step in turn.steps:
                if step.status == "running" and is_over:
                    step.status = "stopped"
        return self._turns

    def _follow_answer(self, step: Step, record: Record) -> None:
        """Note a step of the main agent's. One that continues a cut text takes its place."""
        answer = self._answer
        if step.kind == "tool":
            answer.end()
        elif step.kind == "text":
            cut = self._last_text if answer.is_cut else None
            response = (record.message and record.message.id) or record.uuid
            step.afresh = answer.is_open and response != answer.response
            answer.add(step.text, response)
            if cut:
                step.text = cut.text + step.text
                step.afresh = cut.afresh
                turn = self._turn(record)
                turn.steps = [other for other in turn.steps if other is not cut]
            self._last_text = step
        elif step.kind != "thinking":
            answer.interrupt()

    def _add_subagent(self, agent: str, call: str, records: list[Record]) -> bool:
        under = self._calls.get(call or self._call_of_agent.get(agent, ""))
        added = False
        for record in records:
            # The same brief may have gone to another call, in a turn that was taken back.
            if not record.parent_uuid and not call and (not under or agent == UNNAMED_AGENT):
                brief = "\n".join(block.text for block in record.user_blocks())
                under = self._calls.get(self._call_of_brief.get(brief, ""), under)
            if under:
                self.add(record, under, agent)
                added = True
        return added

    def _turn(self, record: Record) -> Turn:
        return self._turns[-1] if self._turns else self._start_turn(record, "")

    def _start_turn(self, record: Record, prompt: str) -> Turn:
        self._answer.end()
        sent_as = record.attachment.source_uuid if record.attachment else ""
        turn_id = sent_as or record.uuid or f"turn-{len(self._turns) + 1}"
        self._turns.append(Turn(id=turn_id, prompt=prompt, started=self._clock))
        return self._turns[-1]

    def _user(self, record: Record, blocks: list[Block]) -> list[Step]:
        said, text = record.said()
        if record.attachment and (sent_as := record.attachment.source_uuid) in self._steered:
            self._answer.end()
            return [Step(id=sent_as, kind="steer", text=text, attachments=_attachments(blocks))]
        if said in ("prompt", "command"):
            turn = self._start_turn(record, text)
            turn.attachments = _attachments(blocks)
            self._fallbacks.follow(turn)
            return []
        if said == "background":
            self._start_turn(record, "")
        elif said == "stop":
            self._turn(record).status = "stopped"
        kind: model.StepKind = "summary" if said == "summary" else "notice"
        shown = said not in ("context", "stop")
        return [Step(id=f"{record.uuid}:0", kind=kind, text=text)] if shown else []

    def _response(self, record: Record, message: FullMessage, turn: Turn) -> list[Step]:
        name = record.uuid or len(turn.steps)
        key = message.id or record.uuid
        steps = []
        for index, block in enumerate(message.blocks()):
            step = step_of(block, f"{name}:{index}", record.thinking_display)
            if step and (step.text or step.kind == "tool"):
                steps.append(step)
        if record.is_api_error_message and not record.is_sidechain:
            turn.status = "failed"
            turn.error = "\n".join(step.text for step in steps)
            return []
        if message.model == NO_MODEL and not record.is_imported:
            return [Step(id=step.id, kind="notice", text=step.text) for step in steps if step.text]
        if not record.is_sidechain:
            turn.model = message.model
            turn.status = "done"
            turn.error = ""
            turn.fallback_from = self._fallbacks.replaced_by(message.model)
        if message.usage and not record.is_imported:
            self._count(turn, key, message.usage.priced_numbers(message.model))
            for advice_key, numbers in message.usage.advice(key).items():
                self._count(turn, advice_key, numbers)
        return [step for step in steps if not (key and step.text) or self._is_new(step, key)]

    def _is_new(self, step: Step, response: str) -> bool:
        """A response may be written again under new line ids, as it grows."""
        said = response, step.kind, step.text
        is_new = said not in self._said
        self._said.add(said)
        return is_new

    def _count(self, turn: Turn, key: str, numbers: PricedNumbers) -> None:
        tokens = Tokens(*numbers[1:])
        known = self._responses.get(key)
        if not known or tokens.output_tokens > known[2].output_tokens:
            self._responses[key] = turn, numbers[0], tokens, self._clock or time.time()

    def _results(self, record: Record, blocks: list[Block]) -> None:
        details = record.tool_use_result
        for block in blocks:
            turn, step = self._calls.get(block.tool_use_id, (None, None))
            if not (turn and step and step.status == "running"):
                continue
            put_result(step, record, block, self._folder)
            if isinstance(details, dict) and "agentId" in details:
                self._call_of_agent.setdefault(str(details["agentId"]), step.id)
            if block.is_error or step.parent:
                continue
            kind = step.call.kind
            if kind == "answer":
                turn.value = step.input
            elif kind == "todo":
                todos = todos_after(self._todos, step.tool, step.input, details)
                if todos is not None:
                    turn.todos = self._todos = todos


def _attachments(blocks: list[Block]) -> list[Attachment]:
    found: list[Attachment] = []
    named: Attachment | None = None  # the attachment just before, which a picture belongs to
    for block in blocks:
        source = read_value(block.source) if block.type == "image" else None
        match source:
            case {"media_type": str(kind), "data": str(data)}:
                if not named:
                    found.append(Attachment(name="picture", kind="image"))
                found[-1].image = Image(kind, data)
        named = None if block is blocks[-1] else prompts.read_attachment(block.text)
        if named:
            found.append(named)
    return found
