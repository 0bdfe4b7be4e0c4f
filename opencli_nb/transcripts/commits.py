"""The commits and pull requests that one command made, told from its text and its output."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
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
_LINE_OF_A_LOG = re.compile(r"^(?:\* )?([0-9a-f]{7,64})(?: \((?:HEAD|tag:).*?\))? (\S.*)", re.M)
_ENTRY_OF_A_LOG = re.compile(r"^commit ([0-9a-f]{7,64}).*\n(?:.+\n)+\n    (.+)", re.M)
_LOG_OF_HEAD = re.compile(r"HEAD|\d+|[12]?>.*|-(?!-(?:all|reverse|skip|grep|author|branches)).*")
_END_OF_A_SUMMARY = re.compile(r"^ (?:\d+ files? changed|(?:create|delete) mode|rename )", re.M)
_OF_A_PUSH = re.compile(
    r"^(?:To \S+$|remote: |error: failed to push|fatal: (?:No configured push|The current branch"
    r"|Could not read from remote|could not read Username|unable to access 'http))",
    re.M,
)
_NOTHING_TO_COMMIT = re.compile(r"^(?:nothing (?:added )?to commit|no changes added)", re.M)
_TROUBLE = re.compile(r"(?<!\b0 )(?<!\bno )\b(?:fatal|error|fail|abort)|\w:\d+:\d+:", re.I)
_STILL_STAGED = re.compile(r"^(?:[MADR][ M] \S|Changes to be committed)", re.M)
_TESTS = ("test", "[", "[[", "grep", "false")  # they can fail without a word
_PIPES = ("|", "|&")
_QUIET = re.compile(r"--quiet$|-[aensv]*q")
_REDIRECTED = re.compile(r"[1&]?>")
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
    before: list[SimpleCommand]
    commands: list[SimpleCommand]  # itself, and those after it
    is_quiet: bool  # git's summary may be missing from the output

    @property
    def known_subject(self) -> str:
        """Empty if git or the shell fills it in."""
        return "" if re.search(r"[$`]", self.made.message) else self.made.message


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
            if verb in ("commit", "merge"):  # for the others, -m is no message
                made.message = _subject(_value_of(arguments, "m", "--message") or command.stdin)
            is_quiet = command.then in _PIPES or _has(_QUIET, command) or _has(_REDIRECTED, command)
            yield _Try(made, commands[:place], commands[place:], is_quiet)


def _commits(tries: list[_Try], ran: Ran) -> list[Made]:
    """Git names most commits itself. Each of the other tries has to show that it went well."""
    if not tries:
        return []
    named: dict[int, list[Made]] = {}
    place = -1
    for branch, sha, subject in _own_summaries(tries, ran):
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
            found.append(_as_shown(each, ran))
        elif each.made.action == "merged" and each.is_quiet:
            if _sha_in_log(each.made.message, ran.output):
                found.append(_as_shown(each, ran))
        elif each.made.action in ("committed", "amended"):
            reached = [tries[later].commands for later in named if later > place]
            is_repeat = any(made.sha and made.message == each.made.message for made in found)
            if not is_repeat and (_led_to(each, reached) or _went_well(each, ran)):
                found.append(_as_shown(each, ran))
    match ran.details:  # Claude Code saw all of an output that is stored cut short
        case {"gitOperation": {"commit": {"sha": str(sha)}}} if not named and sha not in ran.output:
            found = found or [tries[0].made]
            if len(found) == 1:
                found[0].sha = sha
    return found


def _own_summaries(tries: list[_Try], ran: Ran) -> list[tuple[str, str, str]]:
    """Tests and hooks print those of other repositories. A hook may also change the subject."""
    summaries = _SUMMARY.findall(ran.output)
    own = [
        (branch, sha, subject)
        for branch, sha, subject in summaries
        if any(each.known_subject in subject for each in tries)
    ]
    if own or ran.failed or all(each.is_quiet for each in tries):
        return own
    return summaries[-1:]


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
    command, *following = tried.commands
    is_sure_to_run = not command.is_conditional
    decides_the_status = len(_run_on_success(tried)) == len(following)
    if is_sure_to_run and decides_the_status and not ran.failed:
        return True
    if not tried.is_quiet or _NOTHING_TO_COMMIT.search(ran.output):
        return False
    if _sha_in_log(tried.made.message, ran.output):
        return True
    if is_sure_to_run and any(_has_run(each, tried, ran) for each in _run_on_success(tried)):
        return True
    if _has(_REDIRECTED, command):  # "nothing to commit" would have gone the same way
        return False
    if not _has(_QUIET, command):  # a pipe has cut its summary
        has_other_figures = _any_is([*tried.before, *following], "diff", "show")
        return not has_other_figures and _END_OF_A_SUMMARY.search(ran.output) is not None
    return is_sure_to_run and not _is_after_a_test(tried) and not _shows_trouble(tried, ran)


def _run_on_success(tried: _Try) -> list[SimpleCommand]:
    """The commands that run only if it succeeded."""
    if tried.commands[0].then != "&&":
        return []
    pairs = takewhile(lambda pair: pair[0].then in ("&&", *_PIPES), pairwise(tried.commands))
    return [command for _, command in pairs]


def _has_run(command: SimpleCommand, tried: _Try, ran: Ran) -> bool:
    """Whether the output has what only that command of the line prints."""
    others = [each for each in (*tried.before, *tried.commands) if each is not command]
    if command.program == "echo":
        words = " ".join(command.arguments)
        is_alone = not any(each.arguments == command.arguments for each in others)
        return bool(words) and is_alone and words in ran.output.split("\n")
    verb = _of_git(command)[0]
    if verb == "push" and not _any_is(others, "push", "pull", "fetch", "clone"):
        return _OF_A_PUSH.search(ran.output) is not None
    if verb in ("log", "show") and not _any_is(others, "log", "show", "reflog"):
        return bool(_log_in(ran.output)) and tried.known_subject in ran.output
    return False


def _is_after_a_test(tried: _Try) -> bool:
    conditions = takewhile(lambda command: command.then == "&&", reversed(tried.before))
    return any(
        command.program in _TESTS or "--quiet" in command.arguments for command in conditions
    )


def _shows_trouble(tried: _Try, ran: Ran) -> bool:
    command, *following = tried.commands
    if ran.failed or _TROUBLE.search(ran.output):
        return True
    if command.then == "||" and following and _has_run(following[0], tried, ran):
        return True
    if _status_should_be_clean(tried) and _STILL_STAGED.search(ran.output):
        return True
    # Had it been made, a log that follows would have it.
    log = _log_in(ran.output) if _next_look(tried) else []
    return bool(log and tried.known_subject) and tried.known_subject not in ran.output


def _status_should_be_clean(tried: _Try) -> bool:
    """Whether the line has a `git status` that lists nothing as staged if the commit was made."""
    command, *following = tried.commands
    words = [word for word in _of_git(command)[1] if not word.startswith(("-", "2>"))]
    may_name_files = any(_subject(word) != tried.made.message for word in words)
    if may_name_files or _any_is(tried.before, "status") or _any_is(following, "add"):
        return False
    return _any_is(following, "status")


def _next_look(tried: _Try) -> SimpleCommand | None:
    """The command that shows HEAD while that is still this commit."""
    for command in tried.commands[1:]:
        verb, arguments = _of_git(command)
        if verb in ("rev-parse", "log", "show") and all(map(_LOG_OF_HEAD.fullmatch, arguments)):
            return command
        if verb not in ("", "status", "push", "tag") or command.program == "cd":
            break
    return None


def _as_shown(tried: _Try, ran: Ran) -> Made:
    """A quiet commit is often followed by `git log --oneline` or `git rev-parse HEAD`."""
    made = tried.made
    made.sha = _sha_in_log(made.message, ran.output)
    look = _next_look(tried)
    if made.sha or not look:
        return made
    log = _log_in(ran.output)
    if log and look in _run_on_success(tried) and _has_run(look, tried, ran):
        made.sha, subject = log[0]
        if "--oneline" in look.arguments:  # another format may have more than the subject
            made.message = subject
    elif len(shown := _HEAD.findall(ran.output)) == 1:
        made.sha = shown[0]
    return made


def _log_in(output: str) -> list[tuple[str, str]]:
    """Each hash with its subject."""
    return _ENTRY_OF_A_LOG.findall(output) or _LINE_OF_A_LOG.findall(output)


def _sha_in_log(subject: str, output: str) -> str:
    return next((sha for sha, logged in _log_in(output) if logged == subject), "")


def _any_is(commands: list[SimpleCommand], *verbs: str) -> bool:
    return any(_of_git(command)[0] in verbs for command in commands)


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


def _has(argument: re.Pattern[str], command: SimpleCommand) -> bool:
    return any(map(argument.match, command.arguments))


def _subject(message: str) -> str:
    """As git makes it: the first paragraph, on one line."""
    return " ".join(message.strip().partition("\n\n")[0].split("\n")).strip()
