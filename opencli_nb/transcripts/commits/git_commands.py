"""What a simple command asks of git."""

import re
from collections.abc import Iterable

from opencli_nb.transcripts.commits.shell_line import SimpleCommand

_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree")


def of_git(command: SimpleCommand) -> tuple[str, list[str]]:
    """The verb and what follows it; empty for another program."""
    words = command.arguments if command.program == "git" else []
    place = 0
    while place < len(words) and words[place].startswith("-"):
        place += 2 if words[place] in _OPTIONS_WITH_A_VALUE else 1
    return (words[place], words[place + 1 :]) if place < len(words) else ("", [])


def any_is(commands: Iterable[SimpleCommand], *verbs: str) -> bool:
    return any(of_git(command)[0] in verbs for command in commands)


def goes_elsewhere(command: SimpleCommand, folder: str) -> bool:
    """Whether it, or what follows it, may work in another repository."""
    if command.program in ("cd", "pushd"):
        return command.arguments != [folder]
    names_a_folder = command.program == "git" and command.arguments[:1] == ["-C"]
    return names_a_folder and command.arguments[1:2] != [folder]


def value_of(arguments: list[str], letter: str, long_name: str = "--") -> str:
    """Of an option's first use, in any of the forms `-m x`, `-qam x`, `-mx` and `--message=x`."""
    option = re.compile(rf"(?:-[aelnqsv]*{letter}|{long_name}(?:=|$))(.*)", re.S)
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word != "--" and (found := option.fullmatch(word)):
            return found[1] or following
    return ""


def subject_of(message: str) -> str:
    """As git makes it: the first paragraph, on one line."""
    return " ".join(message.strip().partition("\n\n")[0].split("\n")).strip()


def known_subject(subject: str) -> str:
    """Empty if git or the shell fills it in."""
    return "" if "$" in subject or "`" in subject else subject
