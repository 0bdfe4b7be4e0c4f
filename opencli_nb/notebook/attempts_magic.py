"""`%%claude_attempts` and `%claude_attempts`."""

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from IPython.display import display

from opencli_nb.errors import OpencliError
from opencli_nb.notebook.magic_line import described, options_of, parse_line
from opencli_nb.notebook.magics import without_traceback

_AS_FOR_A_CHAT = ("--mode", "--folder", "--python", "--instructions", "--secret")
_OWN = {
    "-n": ("n", "NUMBER", "how many attempts; 3, or one for each model"),
    "--models": ("models", "A,B", "the attempts take these in turn"),
    "--check": ("check", '"COMMAND"', "judges each attempt, in the sandbox"),
    "--check-timeout": ("check_timeout", "SECS", "after which a check has failed"),
    "--timeout": ("timeout", "SECS", "after which a turn is stopped"),
    "--budget": ("budget_usd", "DOLLARS", "the most that each attempt may spend"),
    "--ceiling": ("ceiling", "SHARE", "of your plan's limit, such as 0.8, past which none starts"),
    "--overage": ("overage", "", "start them even on paid extra usage"),
    "--into": ("into", "VARIABLE", "keep the attempts in this variable"),
    "--no-wait": ("no_wait", "", "let the next cell run meanwhile"),
}
_OPTIONS = options_of(_OWN, *_AS_FOR_A_CHAT)
_NUMBERS = {"n": int, "timeout": float, "check_timeout": float, "ceiling": float}
HELP = """Try one task several times at once, each in its own copy of the folder.

%%claude_attempts [options]    the cell is the task
%claude_attempts               show the folder's latest attempts again

""" + described(_OPTIONS)


def register(shell: InteractiveShell) -> None:
    shell.register_magics(AttemptsMagics)


@magics_class
class AttemptsMagics(Magics):
    shell: InteractiveShell

    @no_var_expand  # braces and dollar signs in a prompt are text
    @line_cell_magic
    def claude_attempts(self, line: str, cell: str | None = None) -> None:
        from opencli_nb.attempting.attempts import attempts, load_attempts

        with without_traceback():
            options, start = parse_line(line, _OPTIONS, "%claude_attempts")
            prompt = f"{start}\n{cell or ''}".strip()
            into = options.pop("into", None)
            waits = bool(prompt) and not options.pop("no_wait", False)
            if prompt:
                tries = attempts(prompt, wait=False, **_arguments(options))
            elif cell is None and set(options) <= {"folder"}:
                tries = load_attempts(**options)
            else:
                raise OpencliError("There is no task. Write it below %%claude_attempts.")
            if into:
                self.shell.user_ns[into] = tries  # before an interrupt can come
            if waits:
                tries.wait()
            display(tries)  # type: ignore[no-untyped-call]

    claude_attempts.__doc__ = HELP


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(options)
    if "models" in options:
        arguments["models"] = [name.strip() for name in options["models"].split(",")]
    for name, option in _OPTIONS.items():
        if option.key in _NUMBERS and option.key in options:
            try:
                arguments[option.key] = _NUMBERS[option.key](options[option.key])
            except ValueError:
                raise OpencliError(f"{name} takes a number, not {options[option.key]}.") from None
    return arguments
