"""The line after `%%claude`: options first, then any text as the start of the prompt."""

import difflib
import keyword
import re
from typing import Any, NamedTuple

from opencli_nb.errors import OpencliError


class _Option(NamedTuple):
    key: str
    value: str  # what to call it; empty for a switch
    help: str


_OPTIONS = {
    "--chat": _Option("chat", "NAME", "a named chat, or a variable that holds a chat"),
    "--mode": _Option("mode", "MODE", "read, plan, ask, edit, sandbox, unattended or allow-all"),
    "--folder": _Option("folder", "PATH", "where the agent works"),
    "--model": _Option("model", "NAME", "any model name that Claude Code takes"),
    "--effort": _Option("effort", "LEVEL", "low, medium, high, xhigh or max"),
    "--steer": _Option("steer", "", "go in at the running turn's next step"),
    "--retry": _Option("retry", "TURN", "take back turn 1, 2, ... or last, and ask again"),
    "--bring-back": _Option("bring_back", "TURN", "swap that turn for those that it replaced"),
    "--no-revert": _Option("no_revert", "", "with those two: leave files and cells as they are"),
    "--fork": _Option("fork", "TURN", "go on in a copy of the chat up to that turn"),
    "--python": _Option("python", "PATH", "the agent's interpreter or environment, or auto"),
    "--fresh": _Option("fresh", "", "start the conversation over"),
    "--into": _Option("into", "VARIABLE", "keep the turn in this variable"),
    "--schema": _Option("schema", "TYPE", "ask for a value of this type, in turn.value"),
    "--kernel": _Option("kernel", "", "let the agent see and use the kernel"),
    "--notebook": _Option("notebook", "", "let the agent edit and run this notebook's cells"),
    "--detached": _Option("detached", "", "run it in the service, to outlive the kernel"),
    "--resume": _Option("resume", "ID", "continue a Claude Code conversation"),
    "--department": _Option("department", "NAME", "use a department's instructions and folder"),
    "--instructions": _Option("instructions", "TEXT", "standing instructions"),
    "--budget": _Option("budget_usd", "DOLLARS", "stop at this estimated cost"),
    "--wait-for-reset": _Option("wait_for_reset", "", "at the plan's limit, wait and go on"),
    "--secret": _Option("secrets", "NAME", "a variable or path not to hide; may be repeated"),
    "--record": _Option("record", "FOLDER", "record turns there, and replay them"),
    "--replay": _Option("replay", "WHEN", "auto, only or never"),
    "--input": _Option("inputs", "PATH", "another input of the recording; may be repeated"),
}


def options_of(own: dict[str, tuple[str, str, str]], *shared: str) -> dict[str, _Option]:
    """For another magic: its own, and those that it shares with `%claude`."""
    options = {name: _Option(*option) for name, option in own.items()}
    return options | {name: _OPTIONS[name] for name in shared}


def described(options: dict[str, _Option]) -> str:
    return "\n".join(f"{f'{name} {each.value}':<24}{each.help}" for name, each in options.items())


HELP = """Talk to Claude Code from a cell. Cells continue one conversation.

%%claude [options]          the cell is the prompt
%claude [options] prompt    a prompt of one line
%claude options             set up the chat for the cells that follow
%claude                     show that chat as a widget

""" + described(_OPTIONS)

_NAME = re.compile(r"\s*(--?[A-Za-z][\w-]*)(=?)")
# Backslashes are kept, as paths on Windows have them.
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(?!--)([^\s"']\S*))""")


def parse_line(
    line: str, known: dict[str, _Option] = _OPTIONS, magic: str = "%claude"
) -> tuple[dict[str, Any], str]:
    """The options, under the names that `Chat` has for them, and the text after them."""
    options: dict[str, Any] = {}
    at = 0
    while named := _NAME.match(line, at):
        option = _known(named[1], known, magic)
        at = named.end()
        if not option.value:
            if named[2]:
                raise OpencliError(f"{named[1]} takes no value.")
            options[option.key] = True
            continue
        given = _VALUE.match(line, at)
        if not given or not any(given.groups()):
            raise OpencliError(f"{named[1]} needs a value: {named[1]} {option.value}")
        options[option.key] = _converted(option.key, "".join(given.groups("")), options)
        at = given.end()
    return options, line[at:].strip()


def _known(name: str, known: dict[str, _Option], magic: str) -> _Option:
    if name not in known:
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(known)}."
        raise OpencliError(f"{magic} has no option {name}. {hint}")
    return known[name]


def _converted(key: str, value: str, earlier: dict[str, Any]) -> object:
    match key:
        case "secrets" if value.lower() == "none":
            return []
        case "inputs" | "secrets":
            return [*earlier.get(key, ()), value]
        case "budget_usd":
            try:
                return float(value.removeprefix("$"))
            except ValueError:
                raise OpencliError(f"--budget takes dollars, such as 2.50, not {value}.") from None
        case "into" if not value.isidentifier() or keyword.iskeyword(value):
            raise OpencliError(f"--into takes the name of a variable, which {value!r} cannot be.")
    return value
