"""The runs of git in one line that commit if all goes well, going by its text."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import Any

from msgspec import Struct

from opencli_nb.transcripts.commits.git_commands import (
    goes_elsewhere,
    of_git,
    subject_of,
    value_of,
)
from opencli_nb.transcripts.commits.shell_line import PIPES, SimpleCommand

_ACTIONS = {
    "commit": "committed",
    "cherry-pick": "cherry-picked",
    "am": "committed",
    "revert": "reverted",
    "rebase": "rebased",
    "merge": "merged",
    "pull": "merged",  # or rebased, which its output tells
}
_MAY_COMMIT = re.compile(rf"\b(?:{'|'.join(_ACTIONS)}|[pm]r +create)\b")
_COMMITS_NOTHING = {"--dry-run", "--abort", "--quit", "--help", "-h", "--no-commit", "--ff-only"}
_QUIET = re.compile(r"--quiet$|-[aensv]*q")
_REDIRECTED = re.compile(r"[1&]?>")


class Ran(Struct, kw_only=True):
    """What is stored of a command."""

    command: str
    output: str
    failed: bool
    stopped: bool = False
    folder: str = ""
    branch: str = ""  # of that folder, as Claude Code noted it
    follows_an_edit: bool = False  # one that git has not taken or undone since
    details: Any = None


class Try(Struct, kw_only=True):
    verb: str
    arguments: list[str]
    action: str
    branch: str
    message: str
    before: list[SimpleCommand]
    command: SimpleCommand
    following: list[SimpleCommand]

    @property
    def is_quiet(self) -> bool:
        return any(map(_QUIET.match, self.arguments))

    @property
    def is_redirected(self) -> bool:
        return any(map(_REDIRECTED.match, self.arguments))

    @property
    def is_piped(self) -> bool:
        return self.command.then in PIPES

    @property
    def may_say_nothing(self) -> bool:
        """Whether git's summary may be missing from the output."""
        return self.is_quiet or self.is_redirected or self.is_piped

    @property
    def always_commits(self) -> bool:
        """If it succeeds. A merge or a rebase may only move the branch, or do nothing."""
        return self.verb in ("commit", "cherry-pick", "revert")

    def run_on_success(self) -> list[SimpleCommand]:
        """The commands that run only if it succeeded."""
        if self.command.then != "&&":
            return []
        pairs = pairwise([self.command, *self.following])
        return [each for _, each in takewhile(lambda pair: pair[0].then in ("&&", *PIPES), pairs)]


def may_commit(command: str) -> bool:
    return _MAY_COMMIT.search(command) is not None


def tries_in(commands: list[SimpleCommand], ran: Ran) -> Iterator[Try]:
    branch = ran.branch
    for place, command in enumerate(commands):
        verb, arguments = of_git(command)
        if not verb and goes_elsewhere(command, ran.folder):
            branch = ""
        elif verb in ("checkout", "switch") and "--" not in arguments:
            reached = (name for name in arguments if f"to branch '{name}'" in ran.output)
            branch = value_of(arguments, "[bBcC]") or next(reached, "")
        elif verb in _ACTIONS and not _commits_nothing(verb, arguments):
            has_a_message = verb in ("commit", "merge")  # for the others, -m is something else
            message = value_of(arguments, "m", "--message") or command.stdin
            yield Try(
                verb=verb,
                arguments=arguments,
                action="amended" if "--amend" in arguments else _ACTIONS[verb],
                branch="" if goes_elsewhere(command, ran.folder) else branch,
                message=subject_of(message) if has_a_message else "",
                before=commands[:place],
                command=command,
                following=commands[place + 1 :],
            )


def _commits_nothing(verb: str, arguments: list[str]) -> bool:
    own = {"merge": "--squash", "pull": "--squash", "cherry-pick": "-n", "revert": "-n"}
    return not _COMMITS_NOTHING.isdisjoint(arguments) or own.get(verb) in arguments
