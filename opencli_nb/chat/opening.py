"""Finding the chat that some options mean: an open one, a saved one, a transcript, or a new one.

Names are per folder. Where the caller gives no folder, it comes from a setting or a department,
and those can change. So a chat also remembers from where it was asked for.
"""

import itertools
import uuid
from concurrent.futures import Future, wait
from copy import copy
from pathlib import Path

from opencli_nb.agent import runner
from opencli_nb.chat import registry
from opencli_nb.chat.command_checks import check_settings
from opencli_nb.chat.contents import Contents, cut_short
from opencli_nb.chat.following import find_or_restore, has_gone_on
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.chat.protocol import Configure, StartOver
from opencli_nb.chat.remote.protocol import Adopt
from opencli_nb.config.folders import absolute, usual_folder
from opencli_nb.config.settings import load_settings
from opencli_nb.errors import OpencliError
from opencli_nb.saved.chats import ChatFile, ChatHeader, list_chats, named_id
from opencli_nb.saved.claims import claim_on
from opencli_nb.saved.titles import label_of
from opencli_nb.saved.unfinished import finish_abandoned
from opencli_nb.text import encodable
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.reader import read_conversation
from opencli_nb.transcripts.status import live_sessions

_SECONDS_FOR_THE_OWNER = 2  # a kernel may be too busy to answer; the saved copy shows meanwhile


def open_chat(options: Options, program: Program) -> ChatLink:
    options = program.supervisor.confine(options)
    folder = options.chosen_folder()  # an unknown department is refused before anything goes
    check_settings(options.saved_fields())
    session_id = options.resume
    if session_id and not _chat_continuing(session_id):
        session_id = find_or_restore(session_id).stem  # it may be a prefix
    chat_id = None
    if options.name:
        chat_id = _id_for_name(options.name, options)
    elif options.record:
        chat_id = named_id(f"\0{absolute(options.record)}", folder)
    elif session_id:
        chat_id = _chat_continuing(session_id) or _id_for_conversation(session_id)
    if chat_id and (options.fresh or options.record):
        _start_over(chat_id, program)
        if options.name:  # a new start is in the folder that counts now
            chat_id = named_id(options.name, folder)
            _start_over(chat_id, program)
    link = _known(chat_id, options, program) if chat_id else None
    if not link:
        contents = _new_contents(chat_id or uuid.uuid4().hex, session_id, options)
        link = _link_to(contents, options, program)
    _configure(link, options)
    link.runs_here |= program.runs_chats
    return registry.add(link)


def open_saved(chat_id: str, program: Program) -> ChatLink:
    if not (link := _known(chat_id, Options(), program)):
        raise OpencliError(f"There is no saved chat {chat_id}. It may have been deleted.")
    return registry.add(link)


def open_fork(chat_id: str, original: ChatLink, program: Program) -> ChatLink:
    """It gets what this program gave the original, and a budget of its own."""
    given = original.setup
    options = Options(
        approve=given.approve,
        budget_usd=given.limits.budget_usd,
        kernel=given.offers_kernel,
        tools=given.callables,
        limits=given.limits,
        own_tools=given.own_tools,
    )
    link = _known(chat_id, options, program)
    assert link
    _configure(link, options)
    link.runs_here |= program.runs_chats
    return registry.add(link)


def open_handed_over(command: Adopt, program: Program) -> ChatLink:
    """In the service. A chat that is not saved yet has come with the command."""
    header = command.header
    if command.is_saved or ChatFile(header.id).path.exists():
        return open_saved(header.id, program)
    contents = Contents(header, command.turns, ChatFile(header.id))
    return registry.add(_link_to(contents, Options(), program))


def _known(chat_id: str, options: Options, program: Program) -> ChatLink | None:
    if link := registry.find(chat_id=chat_id):
        _look_around(link)
        if not link.session.is_released:
            return link
    finish_abandoned()
    file = ChatFile(chat_id)
    header, turns = file.read()
    if not header:
        return None
    if not claim_on(chat_id):
        turns = [*map(cut_short, turns)]
    return _link_to(Contents(header, turns, file), options, program)


def _link_to(contents: Contents, options: Options, program: Program) -> ChatLink:
    link = ChatLink(contents, program.setup_for(options))
    if claim_on(link.id):
        _look_around(link)
    else:
        link.session.look_at_opening()
    return link


def _look_around(link: ChatLink) -> None:
    looked = runner.call(link.look_around)
    if not runner.on_runner():
        wait([looked], _SECONDS_FOR_THE_OWNER)


def _configure(link: ChatLink, options: Options) -> None:
    header = link.state.header
    setup = copy(link.setup)
    folder = str(options.chosen_folder()) if options.folder else None
    setup.take(options, header)
    command = Configure(
        origin=_asked_from(options),
        folder=folder,
        mode=options.mode,
        detached=options.detached,
        fields=options.saved_fields(),
    )
    if link.session.differs_from(command):  # else its owner need not even be reachable
        _wait_for(link.submit(command))
    _wait_for(runner.call(link.take_setup, setup))  # last, so that a refused call leaves it be


def _wait_for(reply: Future[None]) -> None:
    if reply.done() or not runner.on_runner():
        reply.result()


def _new_contents(chat_id: str, session_id: str | None, options: Options) -> Contents:
    origin = _asked_from(options)
    department = options.chosen_department
    header = ChatHeader(
        id=chat_id,
        folder=str(options.chosen_folder()),
        mode=(department and department.mode) or load_settings().mode,
        name=options.name,
        asked_from=[origin] if origin else [],
        pinned=bool(options.name),
        recorded=bool(options.record),
    )
    contents = Contents(header, [], ChatFile(chat_id))
    if options.name and (note := _namesake_note(options.name, options)):
        contents.note(note)
    if session_id:
        _take_history(contents, session_id, keep_folder=bool(options.folder or options.department))
    return contents


def _chat_continuing(session_id: str) -> str | None:
    """The chat that has this conversation, or else one of which it is only a part."""
    if link := registry.find(session_id=session_id):
        return link.id
    headers = sorted(list_chats(), key=lambda header: header.last_active, reverse=True)
    for header in headers:
        if header.session_id == session_id:
            return header.id
    for header in headers:
        if session_id in header.earlier_session_ids and not has_gone_on(header, session_id):
            return header.id
    return None


def _id_for_conversation(session_id: str) -> str:
    """The same in every process, so that two which continue a conversation make one chat."""
    ids = (named_id(f"\0{session_id}\0{number}", Path()) for number in itertools.count())
    return next(
        id_ for id_ in ids if not (registry.find(chat_id=id_) or ChatFile(id_).path.exists())
    )


def _start_over(chat_id: str, program: Program) -> None:
    if earlier := _known(chat_id, Options(), program):
        earlier.submit(StartOver()).result()


def _take_history(contents: Contents, session_id: str, *, keep_folder: bool) -> None:
    past = read_conversation(find_transcript(session_id))
    header = contents.header
    header.session_id = session_id
    # The user's title is copied, to go with the chat into a fork. Tidying's can be undone.
    own_title = label_of(session_id).title
    header.title = own_title or past.title
    header.titled_by_user = bool(own_title)
    header.last_active = (past.turns[-1].started or 0) if past.turns else 0
    if not keep_folder and past.folder:
        header.folder = str(Path(past.folder).resolve())
    contents.turns += past.turns if session_id in live_sessions() else map(cut_short, past.turns)


def _asked_from(options: Options) -> str | None:
    """The department, else the folder that would count without the setting. None if it is given."""
    if options.folder or not options.name:
        return None
    if options.chosen_department:
        return _of_department(options.chosen_department.name)
    return encodable(str(usual_folder()))


def _id_for_name(name: str, options: Options) -> str:
    """The id of the chat that this name has meant here so far, or else of a new one."""
    in_chosen_folder = named_id(name, options.chosen_folder())
    origin = _asked_from(options)
    if origin is None:
        return in_chosen_folder
    namesakes = _namesakes(name)
    for header in namesakes:
        if origin in header.asked_from:
            return header.id
    if any(header.id == in_chosen_folder for header in namesakes):
        return in_chosen_folder
    for header in namesakes:
        if options.department:
            is_meant = _of_department(header.department or "") == origin
        else:
            is_meant = header.id == named_id(name, usual_folder())  # from before the setting
        if is_meant:
            return header.id
    return in_chosen_folder


def _namesake_note(name: str, options: Options) -> str:
    """For a new chat, if an older one that never said where it was named may be the one meant."""
    if options.folder or options.fresh:
        return ""
    for header in _namesakes(name):
        if not header.asked_from:
            return (
                f"This chat is new. There is another called {name!r}, which "
                f"oc.Chat({name!r}, folder={header.folder!r}) opens."
            )
    return ""


def _of_department(name: str) -> str:
    return f"department {name.casefold()}"


def _namesakes(name: str) -> list[ChatHeader]:
    """The latest first."""
    found = [header for header in list_chats() if header.name == name]
    return sorted(found, key=lambda header: header.last_active, reverse=True)
