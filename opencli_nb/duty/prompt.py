"""A duty that is a prompt: one turn of an unattended chat."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import wait
from itertools import islice

from opencli_nb.agent import runner
from opencli_nb.agent.failures import CEILING
from opencli_nb.agent.modes import Limits
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.chat import protocol, registry
from opencli_nb.chat.caller import Caller
from opencli_nb.chat.composing import checked_prompt
from opencli_nb.chat.opening import open_chat
from opencli_nb.chat.options import Options
from opencli_nb.chat.protocol import Event, Owner, StepChanged
from opencli_nb.chat.turn_result import TurnResult
from opencli_nb.conversation import tools
from opencli_nb.conversation.model import Json, Step
from opencli_nb.durations import duration_text
from opencli_nb.duty.run import LOOK_EVERY, MAX_NOTES, ActiveRun, within_duty, working_folder
from opencli_nb.duty.run_chats import quoted, title_of
from opencli_nb.duty.schedule import parse_schedule
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.chats import ChatFile, delete_chat
from opencli_nb.saved.claims import claim_on
from opencli_nb.saved.duties import RUNS_KEPT_IN_FULL, changed_files, logged_runs, refusals
from opencli_nb.saved.forgetting import forget_files
from opencli_nb.text import one_line, shortened

_STANDING = """\
This conversation is one run of the recurring duty "{name}" ({schedule}). Nobody is watching, and \
nobody can approve anything. Work only in the current folder. The run is cut off after {limit} or \
${budget:g}.
The next run starts with no memory of this one, except for what you pass to `save_notes`. Before \
you finish, save what it needs to know.
To ask the user something, call `escalate`. That ends this run and pauses the duty until they \
answer, so first do all that does not depend on the answer.
End with a short report of what you found and did. Any later message comes from the user, after \
the run."""
_WHEN_TO_ESCALATE = "when you cannot go on without a decision that is the user's to make"
_SECONDS_BETWEEN_LOOKS = 0.5  # at connectors that are starting
_BOOKKEEPING = ("tool-search", "todo", "subagent", "function")  # none is the work itself


def perform(run: ActiveRun) -> str:
    plan = run.plan
    folder = working_folder(plan)
    standing = _STANDING.format(
        name=plan.name,
        schedule=parse_schedule(plan.schedule).describe(),
        limit=duration_text(plan.time_limit),
        budget=plan.budget_usd,
    )
    options = Options(
        folder=plan.folder,
        department=plan.department,
        mode="unattended",
        model=plan.model or None,
        budget_usd=plan.budget_usd,
        instructions=standing,
        own_tools=_tools(run),
        about_run=run.record.id,
        limits=within_duty(Limits(), plan, folder),
    )
    chat = open_chat(options, run.program)
    caller = Caller(chat, run.program.person)  # warns, as of a fallback to another model
    chat.subscribe(caller.hear)
    try:
        chat.submit(protocol.Rename(title_of(run.record)))
        if plan.connectors:
            _wait_for_connectors(run, chat)
        run.note(chat_id=chat.id)
        turn = _take_turn(run, chat)
        run.note(refused=refusals(turn.record), files_changed=changed_files(turn.record))
        chat.submit(protocol.MarkSeen())  # the duty's own line says when it needs the user
    finally:
        runner.submit(chat.let_go()).result()
        registry.remove(chat.id)  # opened again, it is free of this run's tools and budget
    run.warnings += caller.take_untold()
    _forget_an_old_chat(plan.name)
    if turn.status == "failed":
        raise OpencliError(turn.record.error)
    if refusal := _all_refused(turn.record.steps):
        run.end_as("refused", refusal)
    return turn.text


def see_through(
    run: ActiveRun,
    turn: TurnResult,
    stop: Callable[[], object],
    session_id: Callable[[], str | None],
) -> None:
    """Wait for the turn, within the run's limits, and note its conversation and cost."""
    while not turn.done:
        wait([turn.future], timeout=LOOK_EVERY)
        if run.must_end():
            stop()
        if session_id() != run.record.session_id:
            run.note(session_id=session_id())
    if turn.status == "stopped":  # which the chat's own Stop button can do too
        run.stop()
    elif turn.record.failure == CEILING:
        run.hold(turn.error, turn.record.resets_at)
    run.note(cost_usd=turn.cost_usd)


def _wait_for_connectors(run: ActiveRun, chat: Owner) -> None:
    """Claude Code would begin without one that is slow or broken, and the money would be spent."""
    while not run.must_end():
        # With no process there are none, and the turn says why.
        listed = chat.submit(protocol.Describe()).result().connectors
        named = [connector for connector in listed if connector.name in run.plan.connectors]
        for connector in named:
            if connector.status not in ("connected", "pending"):
                raise OpencliError(
                    f"The connector {connector.name} did not connect "
                    f"({connector.error or connector.status}). Check it with `claude mcp list`."
                )
        if all(connector.status == "connected" for connector in named):
            return
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    raise OpencliError("The run was cut short.")


def _take_turn(run: ActiveRun, chat: Owner) -> TurnResult:
    def stop_once_filed(event: Event) -> None:
        match event:
            case StepChanged(step=Step(tool=tool, status="done")) if tool.endswith("__escalate"):
                chat.submit(protocol.Stop(as_done=True))

    unsubscribe = chat.subscribe(stop_once_filed)
    try:
        # Verbatim, or an `@path` in the agent's own notes would read any file.
        turn_id = chat.submit(protocol.Send(checked_prompt(_prompt(run)), verbatim=True)).result()
        outcome = chat.submit(protocol.WaitFor(turn_id))
        turn = TurnResult(chat.turn(turn_id), lambda: chat.conversation, outcome, None)
        see_through(
            run, turn, lambda: chat.submit(protocol.Stop()), lambda: chat.state.header.session_id
        )
    finally:
        unsubscribe()
    return turn


def _all_refused(steps: list[Step]) -> str:
    """Why the run did nothing, if something was refused and nothing succeeded."""
    work = [step for step in steps if step.kind == "tool" and step.call.kind not in _BOOKKEEPING]
    refused = [step for step in work if step.status == "denied"]
    if not refused or any(step.status == "done" for step in work):
        return ""
    first = f"{tools.label(refused[0].tool)} {tools.target(refused[0].input)}"
    return (
        f"No step succeeded, and {len(refused):,} of {len(work):,} were refused, starting with: "
        f"{shortened(one_line(first), 200)}. Open the run to allow that once, or change the task."
    )


def _forget_an_old_chat(name: str) -> None:
    """Else a frequent duty would fill the dashboard. One that the user has taken up stays."""
    with swallowing(OpencliError, OSError):
        for old in islice(logged_runs(name), RUNS_KEPT_IN_FULL - 1, RUNS_KEPT_IN_FULL):
            if old.chat_id:
                header, turns = ChatFile(old.chat_id).read()
                if header and len(turns) == 1 and not header.pinned and not claim_on(header.id):
                    delete_chat(old.chat_id)
                    forget_files(header)


def _prompt(run: ActiveRun) -> str:
    parts = [run.plan.task, f"When to escalate: {run.plan.escalate or _WHEN_TO_ESCALATE}"]
    if run.notes:
        parts.append(f"Your notes from earlier runs:\n{quoted(run.notes)}")
    if run.answered:
        parts.append(f"You asked:\n{quoted(run.answered.text)}")
        parts.append(f"The user answered: {run.answered.answer}")
    if run.answered and run.answered.reply is not None:
        parts.append(
            "They answered in that run's conversation, where you may have acted on it already. "
            f"Check before you repeat anything. You replied there:\n{quoted(run.answered.reply)}"
        )
    return "\n\n".join(parts)


def _tools(run: ActiveRun) -> list[PythonTool]:
    def save_notes(arguments: Json) -> str:
        run.duty.save_notes(arguments["notes"])
        return "Saved."

    def escalate(arguments: Json) -> str:
        if "notes" in arguments:
            save_notes(arguments)
        run.duty.escalate(arguments["question"])
        return "Filed. This run is over."

    notes = {"type": "string", "description": f"All of them, up to {MAX_NOTES} characters."}
    question = {"type": "string", "description": "One question, with the facts needed to answer."}
    saving = "Replace the notes that this duty's next run is given."
    asking = "Ask the user one question, and end this run. `notes` are saved first, if given."
    return [
        _tool(save_notes, saving, notes=notes),
        _tool(escalate, asking, question=question, notes=notes),
    ]


def _tool(act: Callable[[Json], str], description: str, **properties: Json) -> PythonTool:
    """Only the first of `properties` is required."""

    async def run(arguments: Json) -> ToolResult:
        try:
            return ToolResult(await asyncio.to_thread(act, arguments))
        except OpencliError as error:
            return ToolResult(str(error), is_error=True)

    schema = {"type": "object", "properties": properties, "required": [next(iter(properties))]}
    return PythonTool(act.__name__, description, schema, run)
