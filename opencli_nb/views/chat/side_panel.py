"""Gathers what the panel beside a chat shows, as HTML by section."""

from asyncio import gather, to_thread
from pathlib import Path

from opencli_nb.chat.protocol import Describe, Owner, reply_to
from opencli_nb.file_changes.chat_changes import changes_by_file
from opencli_nb.file_changes.git_state import changes_since_commit, git_state
from opencli_nb.file_changes.store import store_path
from opencli_nb.render import panel
from opencli_nb.render.elements import home_shortened
from opencli_nb.text import encodable


async def about_the_agent(chat: Owner) -> dict[str, str]:
    folder = chat.state.folder
    details, git = await gather(reply_to(chat, Describe()), to_thread(git_state, folder))
    used = next((turn.model for turn in reversed(chat.conversation.turns) if turn.model), "")
    facts = {
        "Folder": home_shortened(folder),
        "Repository": Path(git.repository).name if git else "None",
        "Branch": (git.branch or f"Detached at {git.commit[:8]}") if git else "",
        "Python": home_shortened(Path(details.python)),
        "Model": details.model or used or "Your default",
        "Signed in": details.signed_in,
        "Secrets shown": ", ".join(chat.state.header.secrets),
    }
    return {
        "environment": encodable(panel.facts_html(facts)),
        "context": panel.context_html(details.context),
        "connectors": encodable(panel.connectors_html(details.connectors)),
    }


async def about_the_work(chat: Owner, *, since_commit: bool) -> dict[str, str]:
    folder = chat.state.folder
    turns = list(chat.conversation.turns)

    def changes_html() -> str:
        if not since_commit:
            changes = changes_by_file(turns, store_path(folder.resolve()))
            return panel.changes_html(changes, "No files changed yet.")
        if git_state(folder) is None:
            return panel.changes_html([], "This folder is not in a git repository.")
        changes = changes_since_commit(folder)
        return panel.changes_html(changes, "Nothing differs from the last commit.")

    shown = await to_thread(changes_html)
    return {"changes": encodable(shown), "output": encodable(panel.commands_html(turns))}
