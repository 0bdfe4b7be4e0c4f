"""The commits and pull requests that one command made, told from its text and its output."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from opencli_nb.transcripts.shell_line import SimpleCommand, simple_commands

PULL_REQUEST = "pull request"
LONGEST_COMMAND = 100_000  # characters that are read

_ACTIONS = {
    "commit": "committed",
    "cherry-pick": "cherry-picked",
    "revert": "reverted",
    "rebase": "rebased",  # it names a commit only where it stopped for a conflict
    "merge": "merged",
}
_MAY_COMMIT = re.compile(r"\b(?:commit|cherry-pick|revert|rebase|merge|[pm]r +create)\b")
_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
# As in "[main (root-commit) 8be9b48] Subject", in any language.
_SUMMARY = re.compile(r"^\[([^\n]{1,250}?)(?: \([^)\n]*\))? ([0-9a-f]{7,64})\] ?(.*)", re.M)
_HEAD = re.compile(r"^(?:commit )?([0-9a-f]{7,64})(?: \(.*\))?$", re.M)
_LINE_OF_A_LOG = re.compile(r"^[0-9a-f]{7,64} \S", re.M)
_NOTHING_TO_COMMIT = re.compile(r"^(?:nothing (?:added )?to commit|no changes added)", re.M)
_TROUBLE = re.compile(r"\b(?:fatal|error|fail|abort)", re.I)
_ADDRESS = re.compile(r"^\s?(https?://\S+/(?:pull|merge_requests)/\d+)\s*?$", re.M)
_IN_THE_BACKGROUND = re.compile(r"Command (?:running in|was \w+ background|.{,80} moved to the b)")


class Made(Struct, gc=False):
    action: str
    sha: str = ""
    branch: str = ""
    message: str = ""
    pr: str = ""


class Ran(Struct, kw_only=True):
    """What is stored of a command."""

    command: str
    output: str
    failed: bool
    folder: str = ""
    branch: str = ""  # of that folder, as Claude Code noted it
    details: Any = None


class _Try(Struct):
    """One run of git that commits if all goes well."""

    made: Made
    commands: list[SimpleCommand]  # itself, and those after it
    is_quiet: bool


def may_commit(command: str) -> bool:
    """Quick enough for every command of a history."""
    names_a_program = "git" in command or "gh " in command or "glab " in command
    return names_a_program and _MAY_COMMIT.search(command) is not None


def made_by(ran: Ran) -> list[Made]:
    """In the order in which they were made."""
    if _IN_THE_BACKGROUND.match(ran.output):
        return []
    commands = list(_with_inner_lines(ran.command[:LONGEST_COMMAND]))
    return [*_commits(list(_tries(commands, ran)), ran), *_pull_requests(commands, ran)]


def _with_inner_lines(line: str) -> Iterator[SimpleCommand]:
    for command in simple_commands(line):
        inner = _value_of(command.arguments, "c") if command.program in ("sh", "bash") else ""
        if not inner:
            yield command
            continue
        for each in simple_commands(inner):
            is_conditional = each.is_conditional or command.is_conditional
            yield each._replace(is_conditional=is_conditional, then=each.then or command.then)


def _tries(commands: list[SimpleCommand], ran: Ran) -> Iterator[_Try]:
    branch = ran.branch
    for place, command in enumerate(commands):
        verb, arguments = _of_git(command)
        if command.program == "cd" and command.arguments != [ran.folder]:
            branch = ""
        elif verb in ("checkout", "switch") and "--" not in arguments:
            reached = (name for name in arguments if f"to branch '{name}'" in ran.output)
            branch = _value_of(arguments, "[bBcC]") or next(reached, "")
        elif verb in _ACTIONS and not {"--dry-run", "--abort", "--help"} & set(arguments):
            is_elsewhere = command.arguments[0] == "-C" and command.arguments[1] != ran.folder
            made = Made("amended" if "--amend" in arguments else _ACTIONS[verb])
            made.branch = "" if is_elsewhere else branch
            made.message = _subject(_value_of(arguments, "m", "--message") or command.stdin)
            is_quiet = command.then in ("|", "|&") or any(map(_silences, arguments))
            yield _Try(made, commands[place:], is_quiet)


def _commits(tries: list[_Try], ran: Ran) -> list[Made]:
    """Git names most commits itself. Each of the other tries has to show that it went well."""
    if not tries:
        return []
    named: dict[int, list[Made]] = {}
    place = -1
    for branch, sha, subject in _SUMMARY.findall(ran.output):
        place = _try_that_printed(subject.strip(), tries, place)
        is_detached = " " in branch
        made = Made(tries[place].made.action, sha, "" if is_detached else branch, subject.strip())
        named.setdefault(place, []).append(made)
    merges = ran.output.count("Merge made by the ")
    found = []
    for place, each in enumerate(tries):
        if place in named:
            found += named[place]
        elif each.made.action == "merged" and merges:
            merges -= 1
            found.append(each.made)
        elif each.made.action in ("committed", "amended"):
            each.made.sha = _sha_shown(each, ran, is_last=each is tries[-1])
            reached = [tries[later].commands for later in named if later > place]
            if _led_to(each, reached) or _went_well(each, ran):
                found.append(each.made)
    match ran.details:  # Claude Code saw all of an output that is stored cut short
        case {"gitOperation": {"commit": {"sha": str(sha)}}} if not named:
            found = found or [tries[0].made]
            if len(found) == 1:
                found[0].sha = sha
    return found


def _try_that_printed(subject: str, tries: list[_Try], previous: int) -> int:
    """The next with that subject, else the next that may have any. A loop prints several."""
    later = range(previous + 1, len(tries))
    alike = (n for n in later if tries[n].made.message == subject)
    loud = (n for n in later if not tries[n].is_quiet and tries[n].made.action != "merged")
    return next(alike, next(loud, max(previous, 0)))


def _led_to(tried: _Try, reached: list[list[SimpleCommand]]) -> bool:
    """Whether the next try that git named could run only if this one succeeded."""
    if not reached or tried.commands[0].is_conditional:
        return False
    between = tried.commands[: len(tried.commands) - len(reached[0])]
    return all(command.then == "&&" for command in between)


def _went_well(tried: _Try, ran: Ran) -> bool:
    is_sure_to_run = not tried.commands[0].is_conditional
    decides_the_status = all(command.then in ("&&", "") for command in tried.commands)
    if is_sure_to_run and decides_the_status and not ran.failed:
        return True
    if not tried.is_quiet or _NOTHING_TO_COMMIT.search(ran.output):
        return False
    if tried.made.message and _sha_in_log(tried.made.message, ran.output):
        return True
    if _is_missing_from_log(tried, ran):
        return False
    return is_sure_to_run and not ran.failed and not _TROUBLE.search(ran.output)


def _is_missing_from_log(tried: _Try, ran: Ran) -> bool:
    """A message that the shell fills in cannot be looked for."""
    message = tried.made.message
    is_known = bool(message) and not re.search(r"[$`]", message)
    following = tried.commands[1:]
    if not is_known or any(_of_git(command)[0] in _ACTIONS for command in following):
        return False
    logs = [arguments for verb, arguments in map(_of_git, following) if verb == "log"]
    is_logged = any(map(_is_about_head, logs)) and _LINE_OF_A_LOG.search(ran.output) is not None
    return is_logged and message not in ran.output


def _is_about_head(arguments: list[str]) -> bool:
    return all(word == "HEAD" or word.startswith("-") or word.isdigit() for word in arguments)


def _sha_shown(tried: _Try, ran: Ran, *, is_last: bool) -> str:
    """A quiet commit is often followed by `git log --oneline` or `git rev-parse HEAD`."""
    if tried.made.message and (sha := _sha_in_log(tried.made.message, ran.output)):
        return sha
    verb, arguments = _of_git(tried.commands[1]) if len(tried.commands) > 1 else ("", [])
    if is_last and verb in ("rev-parse", "log", "show") and _is_about_head(arguments):
        shown = _HEAD.findall(ran.output)
        return str(shown[0]) if len(shown) == 1 else ""
    return ""


def _sha_in_log(subject: str, output: str) -> str:
    for line in output.split("\n"):
        is_its_line = line.endswith(f" {subject}")
        start = line.removesuffix(f" {subject}").removeprefix("* ")
        if is_its_line and (sha := _HEAD.fullmatch(start)):
            return sha[1]
    return ""


def _pull_requests(commands: list[SimpleCommand], ran: Ran) -> Iterator[Made]:
    """For one that exists already, `gh` prints the address too."""
    creating = [
        command.arguments
        for command in commands
        if (command.program, *command.arguments[:2])
        in (("gh", "pr", "create"), ("glab", "mr", "create"))
    ]
    if not creating:
        return
    output = re.sub(r"already exists:\s*\S+", "", ran.output)
    for arguments, address in zip(creating, _ADDRESS.findall(output), strict=False):
        branch = _value_of(arguments, "H", "--head").rpartition(":")[2]
        title = _subject(_value_of(arguments, "t", "--title"))
        yield Made(PULL_REQUEST, branch=branch, message=title, pr=address)


def _of_git(command: SimpleCommand) -> tuple[str, list[str]]:
    """The verb and what follows it; empty for another program."""
    words = command.arguments if command.program == "git" else []
    place = 0
    while place < len(words) and words[place].startswith("-"):
        place += 2 if words[place] in _OPTIONS_WITH_A_VALUE else 1
    return (words[place], words[place + 1 :]) if place < len(words) else ("", [])


def _value_of(arguments: list[str], letter: str, long_name: str = "--") -> str:
    """Of an option's first use, in any of the forms `-m x`, `-qam x`, `-mx` and `--message=x`."""
    option = re.compile(rf"(?:-[aelnqsv]*{letter}|{long_name}(?:=|$))(.*)", re.S)
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word != "--" and (found := option.fullmatch(word)):
            return found[1] or following
    return ""


def _silences(argument: str) -> bool:
    return re.match(r"--quiet$|-[aensv]*q|[1&]?>", argument) is not None


def _subject(message: str) -> str:
    """As git makes it: the first paragraph, on one line."""
    return " ".join(message.strip().partition("\n\n")[0].split("\n")).strip()
