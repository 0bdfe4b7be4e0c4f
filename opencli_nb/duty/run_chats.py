"""The chat in which a run of a duty can be read and continued."""

from opencli_nb.chat import protocol
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat, open_saved
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.duty.schedule import local_time
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.saved.duties import RunRecord, output_path


def chat_of(run: RunRecord, program: Program) -> ChatLink:
    if run.chat_id:
        with swallowing(OpencliError):  # it may have been deleted, or never saved
            return open_saved(run.chat_id, program)
    if run.session_id:
        resuming = Options(
            resume=run.session_id, folder=run.folder, department=run.department, about_run=run.id
        )
        with swallowing(OpencliError):
            return _opened(resuming, program)
    facts = [f"The user may ask about a run of the duty {run.duty}. Its status is {run.status}."]
    facts += [f"It said:\n{quoted(said)}" for said in (run.error, run.question, run.result) if said]
    read_folders = []
    notebook = output_path(run)
    if notebook.exists():
        facts.append(f"Its notebook, with the outputs, is {notebook}.")
        read_folders.append(notebook.parent)
    options = Options(
        folder=run.folder,
        department=run.department,
        instructions="\n".join(facts),
        read_folders=read_folders,
        title=title_of(run),
        about_run=run.id,
    )
    return _opened(options, program)


def _opened(options: Options, program: Program) -> ChatLink:
    chat = open_chat(options, program)
    chat.submit(protocol.CatchUp()).result()  # with the run's question
    return chat


def quoted(text: str) -> str:
    """So that what an agent wrote cannot pass for the user's words."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def title_of(run: RunRecord) -> str:
    return f"{run.duty}, {local_time(run.started):%d %b %H:%M}"
