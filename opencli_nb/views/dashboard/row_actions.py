"""What a row's menu does. Every call blocks."""

import os
import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from opencli_nb.agent.discovery import find_claude
from opencli_nb.catalog.overview import AT_WORK, Entry
from opencli_nb.chat import protocol, registry
from opencli_nb.chat.link import ChatLink
from opencli_nb.chat.opening import open_chat, open_saved
from opencli_nb.chat.options import Options
from opencli_nb.chat.program import Program
from opencli_nb.config.settings import load_settings
from opencli_nb.errors import OpencliError
from opencli_nb.saved.titles import editing_labels
from opencli_nb.text import one_line
from opencli_nb.transcripts.locate import find_transcript
from opencli_nb.transcripts.status import live_sessions
from opencli_nb.views.dashboard.protocol import TerminalLine

LONGEST_TITLE = 200


@dataclass
class RowActions:
    entry: Entry
    program: Program

    def chat(self) -> ChatLink:
        if self.entry.chat_id:
            return open_saved(self.entry.chat_id, self.program)
        return open_chat(Options(resume=self.entry.session_id), self.program)

    def rename(self, title: str) -> None:
        """An empty title gives the conversation its own back."""
        title = one_line(title)[:LONGEST_TITLE]
        if self.entry.chat_id or registry.find(session_id=self.entry.session_id):
            self.chat().submit(protocol.Rename(title)).result()
            return
        with editing_labels() as labels:
            labels[self.entry.label_key].title = title

    def hide(self, hidden: bool) -> None:
        """Take it off the list until something more is said in it, or put it back."""
        entry = self.entry
        if hidden and entry.status in AT_WORK:
            raise OpencliError("It is at work, so it stays in sight. Hide it once it has ended.")
        with editing_labels() as labels:
            for key in {entry.label_key, *entry.session_ids}:
                labels[key].hidden_at = max(time.time(), entry.last_active) if hidden else 0

    def pin(self, pinned: bool) -> None:
        """Pinning any conversation makes it a saved chat, which outlasts its transcript."""
        self.chat().submit(protocol.SetPinned(pinned)).result()

    def doubt_about_closing(self, *, delete: bool) -> str:
        """What the user should know first. Empty if nothing would be lost."""
        doubts = []
        chat = self.chat()
        if chat.state.status in AT_WORK:
            doubts.append("It is at work, and will be stopped.")
        elif chat.state.has_background_work:
            doubts.append("Its background commands are still running, and will be stopped.")
        elif delete and self.entry.status in AT_WORK:
            doubts.append("It is at work somewhere else.")
        if not delete:
            return " ".join(doubts)
        if not self._has_transcript():
            doubts.append("Claude Code has no transcript of it, so this is the only copy.")
        elif self.entry.pinned:
            doubts.append("It is pinned.")
            doubts.append("Claude Code's transcript stays until Claude Code deletes it.")
        changes = (change for turn in chat.conversation.turns for change in turn.changes)
        if any((change.before or change.after) and not change.reverted for change in changes):
            doubts.append("The changes that it made to files can then no longer be reverted.")
        return " ".join(doubts)

    def close(self) -> None:
        """End the chat's process. Its turns, their changes and its mode are kept."""
        chat = self.chat()
        chat.submit(protocol.Close()).result()
        chat.submit(protocol.MarkSeen()).result()
        if self.entry.session_id in live_sessions():
            raise OpencliError("It is open in a terminal or another program. Close it there.")

    def delete(self) -> None:
        """Claude Code's transcripts are not ours to delete, so they are hidden."""
        chat = self.chat()
        chat.submit(protocol.Close()).result()  # first, as a stopped turn adds to the transcript
        header = chat.state.header
        with editing_labels() as labels:
            for session_id in {*self.entry.session_ids, *header.session_ids}:  # the row may lag
                labels[session_id].hidden_at = time.time()
            if header.session_id and header.titled_by_user:
                labels[header.session_id].title = chat.state.title
        chat.submit(protocol.Delete()).result()

    def terminal_line(self) -> TerminalLine:
        """The line that resumes it in a shell. Asking for it ends nothing."""
        if not self._has_transcript():
            raise OpencliError("Claude Code has no transcript of this chat. Continue it here.")
        fork = self._may_still_write()
        claude = find_claude(load_settings().claude)
        command = [str(claude.path), f"--resume={self.entry.session_id}"]
        if fork:
            command.append("--fork-session")
        if home := os.environ.get("CLAUDE_CONFIG_DIR"):  # the terminal has the server's, not ours
            command = ["env", f"CLAUDE_CONFIG_DIR={Path(home).expanduser().absolute()}", *command]
        line = f"cd {shlex.quote(str(self._folder()))} && {shlex.join(command)}"
        # Quotes do not stop a terminal from acting on control keys, nor `fish` on a backslash.
        if not line.isprintable() or "\\" in line:
            raise OpencliError(
                "Its folder's name cannot be typed into a terminal. Open it as a chat."
            )
        return TerminalLine(line, fork)

    def path_in_lab(self, server_root: str) -> str | None:
        """The folder as JupyterLab's file browser names it, if it can show it."""
        folder = self._folder().resolve()
        root = Path(server_root).expanduser().resolve()
        if not server_root or not folder.is_relative_to(root):
            return None
        parts = folder.relative_to(root).parts
        return None if any(part.startswith(".") for part in parts) else "/" + "/".join(parts)

    def _may_still_write(self) -> bool:
        """A second writer would lose history. An idle chat of ours catches up before it writes."""
        chat = self.chat() if self.entry.chat_id else None
        if chat is None:
            return self.entry.session_id in live_sessions()
        is_busy = chat.state.status in AT_WORK or chat.state.has_background_work
        return is_busy or chat.submit(protocol.IsOpenElsewhere()).result()

    def _folder(self) -> Path:
        folder = Path(self.entry.project)
        if not (folder.is_absolute() and folder.is_dir()):
            raise OpencliError(f"The folder {folder} is gone. Open the chat to choose another.")
        return folder

    def _has_transcript(self) -> bool:
        try:
            return bool(self.entry.session_id and find_transcript(self.entry.session_id))
        except OpencliError:  # which says that there is none
            return False
