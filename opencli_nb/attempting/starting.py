"""From a task to copies with agents at work in them."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from opencli_nb import places
from opencli_nb.agent import runner
from opencli_nb.agent.connection import load_sdk
from opencli_nb.agent.failures import missing_folder
from opencli_nb.agent.interpreters import chosen_python
from opencli_nb.agent.launch import require_sandbox
from opencli_nb.agent.modes import NEED_SANDBOX
from opencli_nb.attempting import running
from opencli_nb.attempting.chats import chat_options
from opencli_nb.attempting.checking import secret_paths
from opencli_nb.attempting.copying import make_copies
from opencli_nb.attempting.discarding import abandon, forget_expired
from opencli_nb.attempting.listing import top_of
from opencli_nb.attempting.records import VERSION, AttemptRecord, Record, save_record
from opencli_nb.attempting.sandboxed import require_sandbox_for_checks
from opencli_nb.chat.composing import checked_prompt, compose
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import Send
from opencli_nb.config.settings import load_settings
from opencli_nb.errors import OpencliError


@dataclass(kw_only=True)
class Task:
    prompt: str
    options: Options  # as for a chat in the user's own folder
    models: Sequence[str | None] = (None,)  # one for each attempt
    check: str | None = None
    check_timeout: float = 600
    timeout: float | None = None
    ceiling: float | None = None
    attach: Mapping[str, object] = field(default_factory=dict)


def start(task: Task, program: Program) -> tuple[Record, list[ChatLink]]:
    """Returns once each agent has its message. A failure before that leaves nothing behind."""
    record = _new_record(task, program)
    if not task.options.detached:
        runner.submit(load_sdk())  # while the files are copied
    forget_expired()
    save_record(record)
    try:
        make_copies(record, secret_paths(record, program))
        chats = [_open(record, each.number, task, program) for each in record.attempts]
        messages = [_message(task, chat, program) for chat in chats]
        for attempt, chat in zip(record.attempts, chats, strict=True):
            attempt.chat_id = chat.id
        save_record(record)
    except BaseException:
        abandon(record.id)
        raise
    try:
        for attempt, chat, message in zip(record.attempts, chats, messages, strict=True):
            running.begin(record, attempt.number, chat, message, program)
    except KeyboardInterrupt:
        running.stop(record, range(len(chats)), program)
        raise
    return record, chats


def _new_record(task: Task, program: Program) -> Record:
    """Refuses what cannot work before anything is copied."""
    options = task.options
    if program.supervisor.sets_limits:
        raise OpencliError("A duty's notebook cannot start attempts. Use `oc.Chat` or `oc.map`.")
    prompt = checked_prompt(task.prompt)
    folder = options.chosen_folder()
    if not folder.is_dir():
        raise OpencliError(missing_folder(folder))
    if folder.is_relative_to(places.copies_home()):
        raise OpencliError(f"{folder} is an attempt's copy. Apply it, and start from your folder.")
    environment = program.kernel.environment()
    mode = options.mode or load_settings().mode
    if mode in NEED_SANDBOX:
        require_sandbox(mode, environment.variables)
    if task.check:
        require_sandbox_for_checks(environment.variables)
    saved = options.saved_fields()
    return Record(
        VERSION,
        id=os.urandom(4).hex(),
        created_at=time.time(),
        prompt=prompt,
        folder=str(folder),
        top=str(top_of(folder)),
        mode=mode,
        python=str(chosen_python(folder, saved.get("python"), environment).interpreter),
        instructions=saved.get("instructions", ""),
        read_folders=saved.get("read_folders", []),
        secrets=saved.get("secrets", []),
        check=task.check,
        check_timeout=task.check_timeout,
        attempts=[AttemptRecord(number=n, model=model) for n, model in enumerate(task.models)],
    )


def _open(record: Record, number: int, task: Task, program: Program) -> ChatLink:
    given = task.options
    options = chat_options(record, number)
    options = replace(options, approve=given.approve, budget_usd=given.budget_usd)
    return open_chat(replace(options, detached=given.detached), program)


def _message(task: Task, chat: ChatLink, program: Program) -> Send:
    message = compose(chat, program.kernel, task.prompt, task.attach)
    message.timeout = task.timeout
    message.ceiling = task.ceiling
    message.attended = not program.runs_chats or program.person.can_answer(chat)
    return message
