"""`%%claude` and `%claude`."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenInfo
from typing import Any

from IPython.core.inputtransformer2 import EscapedCommand, HelpEnd
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.display import display

from opencli_nb.chat import registry
from opencli_nb.chat.chat import Chat, handle_on, link_of
from opencli_nb.chat.program import this_program
from opencli_nb.chat.protocol import Configure, Rest, Warm
from opencli_nb.chat.turn import Turn, begin_retry
from opencli_nb.config.folders import absolute
from opencli_nb.conversation.prompts import slash_command
from opencli_nb.errors import ChatWarning, OpencliError
from opencli_nb.notebook import kernel, program
from opencli_nb.notebook.kernel import Cell
from opencli_nb.notebook.magic_line import HELP, parse_line
from opencli_nb.notebook.magic_turns import GoingBack, list_of_turns, turn_named

# An open chat takes these; others make a chat.
_SETTABLE = (
    "mode",
    "model",
    "effort",
    "kernel",
    "secrets",
    "detached",
    "notebook",
    "wait_for_reset",
)
_LEFT_BEHIND = ("fresh", "resume", "record", "replay", "inputs")  # by the next chat
_PROMPT_LINE = re.compile(r"\s*%claude +\S")


def register(shell: InteractiveShell) -> None:
    program.install()
    shell.register_magics(ClaudeMagics)
    transformers = shell.input_transformer_manager.token_transformers
    if _PromptLine not in transformers:
        transformers.append(_PromptLine)


@magics_class
class ClaudeMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._current: Chat | None = None
        self._made_with: dict[Chat, dict[str, Any]] = {}

    @no_var_expand  # braces and dollar signs in a prompt are text
    @line_cell_magic
    def claude(self, line: str, cell: str | None = None) -> None:
        with without_traceback():
            options, start = parse_line(line)
            prompt = f"{start}\n{cell or ''}".strip()
            back, prompt = GoingBack.taken_from(options, prompt)
            into = options.pop("into", None)
            schema = options.pop("schema", None)
            steer = options.pop("steer", False)
            needs_prompt = into or schema or steer or (cell is not None and not back)
            if needs_prompt and not prompt and not back.retry:
                raise OpencliError("There is no prompt. Write it on the lines below %%claude.")
            if prompt and "record" in options:
                raise OpencliError(
                    "--record rewinds the chat, so it goes on a line of its own in a cell above: "
                    f"%claude --record {options['record']}"
                )
            schema = schema and self._value_of(schema)
            for_fork = {key: options.pop(key) for key in _SETTABLE if back.fork and key in options}
            chat = self._choose(options, for_later_cells=not prompt and not back)
            chat = self._go_back(chat, back)
            self._set(chat, for_fork)
            if back.retry:
                earlier = turn_named(chat, back.retry)
                again = begin_retry(earlier, prompt or None, back.model, back.revert)
                self._see_through(chat, again, into)
            elif slash_command(prompt)[0] == "rewind":
                print(list_of_turns(chat))
            elif prompt:
                self._see_through(chat, chat.send(prompt, schema=schema, steer=steer), into)
            elif back:
                return
            elif options:
                recorded = f", recorded in {options['record']}" if "record" in options else ""
                print(f"%%claude works in {chat.folder.name}, in {chat.mode} mode{recorded}.")
                if Cell.running().attended:
                    link_of(chat).submit(Warm())
            else:
                display(chat)  # type: ignore[no-untyped-call]

    claude.__doc__ = HELP

    def _choose(self, options: dict[str, Any], *, for_later_cells: bool) -> Chat:
        given = {key: value for key, value in options.items() if key != "chat"}
        name = options.get("chat")
        chat = self._named(name, given.get("folder")) if name else self._current
        if chat and set(given) <= {*_SETTABLE, "folder"}:
            self._set(chat, given)
        else:
            chat = self._make(name, chat, given, for_later_cells)
        if for_later_cells or not name:
            self._current = chat
        return chat

    def _set(self, chat: Chat, given: dict[str, Any]) -> None:
        for key, value in given.items():
            if key == "detached":
                chat.detach()
            elif key == "notebook":
                link_of(chat).submit(Configure(fields={"notebook_tools": True})).result()
            elif key == "wait_for_reset":
                link_of(chat).submit(Configure(fields={key: value})).result()
            else:
                setattr(chat, key, value)
        self._made_with.setdefault(chat, {}).update(given)

    def _make(
        self, name: str | None, before: Chat | None, given: dict[str, Any], on_its_own: bool
    ) -> Chat:
        """A chat in place of `before`, whose options it keeps unless it is another conversation."""
        earlier = self._made_with.get(before, {}) if before else {}
        another = "resume" in given or "record" in given
        if "record" in earlier and not on_its_own:
            raise OpencliError("That would end the recorded chat. Name another one with --chat.")
        if before and name and before.name != name:
            raise OpencliError(f"`{name}` was made in Python, so give it those options there.")
        if before and before.turns and not (name or another or "fresh" in given):
            raise OpencliError("Those options are set when a chat starts. Add --fresh.")
        kept = {}
        if before and not another:
            kept = {key: value for key, value in earlier.items() if key not in _LEFT_BEHIND}
            if before.name:
                name = before.name
                kept["folder"] = before.folder
        chat = Chat(name, **kept | given)
        if before and before is not chat:
            self._made_with.pop(before, None)
            link_of(before).submit(Rest())
        if before and before is self._current:
            self._current = chat
        self._made_with[chat] = kept | given
        return chat

    def _named(self, name: str, folder: str | None) -> Chat | None:
        variable = self.shell.user_ns.get(name)
        if isinstance(variable, Chat):
            return variable
        for link in reversed(registry.open_links()):
            state = link.state
            if state.header.name == name and (not folder or state.folder == absolute(folder)):
                return handle_on(link)
        return None

    def _value_of(self, expression: str) -> object:
        try:
            return self.shell.ev(expression)  # type: ignore[no-untyped-call]
        except Exception as error:
            raise OpencliError(f"--schema {expression}: {error}. Define it first.") from None

    def _go_back(self, chat: Chat, back: GoingBack) -> Chat:
        """Returns the chat to go on in."""
        if back.bring_back:
            turn_named(chat, back.bring_back).bring_back(revert=back.revert)
            print(f"The replaced turns are back. The chat now has {len(chat.turns)}.")
        if not back.fork:
            return chat
        fork = chat.fork(None if back.fork == "last" else turn_named(chat, back.fork))
        self._current = fork
        self._made_with[fork] = dict(self._made_with.get(chat, {}))
        print("%%claude goes on in a fork. The dashboard has the original too.")
        return fork

    def _see_through(self, chat: Chat, turn: Turn, into: str | None) -> None:
        if into:
            self.shell.user_ns[into] = turn
        if kernel.current_kernel():
            _wait_in_view(chat, turn)
        else:
            print(turn.wait().record.text)
        turn.check()  # so that Run All does not go on as if the work were done


def _wait_in_view(chat: Chat, turn: Turn) -> None:
    from opencli_nb.notebook.chat_widget import ChatOutput

    cell = Cell.running()
    output = ChatOutput(link_of(chat), cell, "turn", turn.record.id)
    try:
        if cell.attended:
            output.show()
        with warnings.catch_warnings(action="ignore", category=ChatWarning):  # the output has them
            turn.wait()
    except KeyboardInterrupt:
        if not turn.done and not this_program().person.is_leaving():
            turn.stop()
        raise
    finally:
        if cell.attended:
            output.copy.refresh()
        else:
            output.show()  # once and finished, as nbval compares no updates


@contextmanager
def without_traceback() -> Iterator[None]:
    """Our errors say all there is to say, and the frames would bury it."""
    try:
        yield
    except (OpencliError, KeyboardInterrupt) as error:
        lines = [f"{type(error).__name__}: {str(error) or 'The turn was stopped.'}"]
        error._render_traceback_ = lambda: lines  # type: ignore[union-attr]
        raise


class _PromptLine(EscapedCommand):
    """Goes before the rule by which IPython takes `%claude why?` as a request for help on `why`."""

    priority = HelpEnd.priority - 1

    @classmethod
    def find(cls, tokens_by_line: list[list[TokenInfo]]) -> Any:
        ours = [tokens for tokens in tokens_by_line if _PROMPT_LINE.match(tokens[0].line)]
        return super().find(ours)  # type: ignore[no-untyped-call]
