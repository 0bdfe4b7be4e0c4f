"""What one line's output and exit status say of each of its tries."""

import re
from collections.abc import Iterator
from itertools import takewhile

from opencli_nb.transcripts.commits.git_commands import (
    any_is,
    known_subject,
    of_git,
    subject_of,
    value_of,
)
from opencli_nb.transcripts.commits.looks import NOTHING_TO_COMMIT, log_in, shows_a_long_status
from opencli_nb.transcripts.commits.shell_line import PIPES, SimpleCommand
from opencli_nb.transcripts.commits.tries import Ran, Try
from opencli_nb.transcripts.rows import CONFIRMED, PULL_REQUEST, REFUTED, UNCONFIRMED, Claim

# As in "[main (root-commit) 8be9b48] Subject", in any language.
_SUMMARY = re.compile(r"^\[([^\n]{1,250}?)(?: \([^)\n]*\))? ([0-9a-f]{7,64})\] ?(.*)", re.M)
# The rest are compiled when they are first needed, as most commits have a summary.
_END_OF_A_SUMMARY = r"(?m)^ ?(?:\d+ files? changed|(?:create|delete) mode|rename )"
_OF_A_PUSH = (
    r"(?m)^(?:To \S+$|remote: |error: failed to push|fatal: (?:No configured push"
    r"|The current branch|Could not read from remote|could not read Username"
    r"|unable to access 'http))"
)
_REBASED = r"Rebasing \(\d+/(\d+)\)[^/]*?Successfully rebased and updated (?:refs/heads/(\S+)\.)?"
_NO_MERGE = r"(?m)^(?:Fast-forward|Already up.to.date|Automatic merge failed|Current branch)"
_TROUBLE = r"(?i)(?<!\b0 )(?<!\bno )\b(?:fatal|error|fail|abort)|\w:\d+:\d+:"
_ADDRESS = r"(?m)^\s?(https?://\S+/(?:pull|merge_requests)/\d+)\s*?$"
_NOT_OVER = re.compile(
    r"Command (?:running in|was \w+ background|.{,80} moved to the b)"
    r"|(?:Exit code \d+\n)?Command timed out"
)
# They can fail without a word, and Claude Code takes their exit status 1 for no error.
_TESTS = ("test", "[", "[[", "grep", "egrep", "fgrep", "rg", "diff", "cmp", "find")

Judged = tuple[Try, Claim]


def is_over(ran: Ran) -> bool:
    """Whether the output is that of the whole line."""
    return not (ran.stopped or _NOT_OVER.match(ran.output))


def judged(tries: list[Try], ran: Ran) -> list[Judged]:
    """Git names most commits itself. Each of the other tries has to show that it went well."""
    named: dict[int, list[Claim]] = {}
    place = -1
    for branch, sha, subject in _own_summaries(tries, ran):
        place = _try_that_printed(subject.strip(), tries, place)
        is_detached = " " in branch
        claim = Claim(tries[place].action, sha, "" if is_detached else branch, subject.strip())
        named.setdefault(place, []).append(claim)
    subjects = {claim.message for claims in named.values() for claim in claims}
    announced = list(_merges_and_rebases(ran))
    found: list[Judged] = []
    for place, each in enumerate(tries):
        if place in named:
            found += [(each, claim) for claim in named[place]]
        elif each.verb == "am":
            found += [(each, claim) for claim in _applied(each, tries, ran)]
        elif own := _take_own(announced, each):
            found.append((each, own))
        elif each.may_say_nothing or each.message not in subjects:  # else it is a second try
            reached = next((tries[later] for later in named if later > place), None)
            verdict = _verdict(each, reached, ran)
            if verdict != REFUTED:
                found.append((each, _unnamed(each, verdict, ran)))
    match ran.details:  # Claude Code saw all of an output that is stored cut short
        case {"gitOperation": {"commit": {"sha": str(sha)}}} if not named and sha not in ran.output:
            found = found or [(each, _unnamed(each, CONFIRMED, ran)) for each in tries[:1]]
            if len(found) == 1:
                found[0][1].sha = sha
                found[0][1].verdict = CONFIRMED
    return found


def pull_requests(commands: list[SimpleCommand], ran: Ran) -> Iterator[Claim]:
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
    for arguments, address in zip(creating, re.findall(_ADDRESS, output), strict=False):
        branch = value_of(arguments, "H", "--head").rpartition(":")[2]
        title = subject_of(value_of(arguments, "t", "--title"))
        yield Claim(PULL_REQUEST, branch=branch, message=title, pr=address)


# What git announced


def _own_summaries(tries: list[Try], ran: Ran) -> list[tuple[str, str, str]]:
    """Tests and hooks print those of other repositories. A hook may also change the subject."""
    tries = list(filter(_prints_summaries, tries))
    summaries = _SUMMARY.findall(ran.output)
    own = [
        (branch, sha, subject)
        for branch, sha, subject in summaries
        if any(known_subject(each.message) in subject for each in tries)
    ]
    if own or ran.failed or all(each.may_say_nothing for each in tries):
        return own
    return summaries[-1:]


def _prints_summaries(tried: Try) -> bool:
    """A rebase does for a commit that it stopped at or reworded."""
    return (tried.action != "merged" and tried.verb != "am") or "--continue" in tried.arguments


def _try_that_printed(subject: str, tries: list[Try], previous: int) -> int:
    """The next with that subject, else the next that may have any. A loop prints several."""
    later = [n for n in range(previous + 1, len(tries)) if _prints_summaries(tries[n])]
    alike = (n for n in later if tries[n].message == subject)
    loud = (n for n in later if not tries[n].may_say_nothing)
    return next(alike, next(loud, previous if previous >= 0 else later[0]))


def _merges_and_rebases(ran: Ran) -> Iterator[Claim]:
    for _ in range(ran.output.count("Merge made by the ")):
        yield Claim("merged")
    if "Successfully rebased" in ran.output:
        dropped = ran.output.count("patch contents already upstream")
        for steps, branch in re.findall(_REBASED, ran.output):
            if int(steps) > dropped:
                yield Claim("rebased", branch=branch)


def _applied(tried: Try, tries: list[Try], ran: Ran) -> list[Claim]:
    """`git am` names each patch before it tries it. Of several runs, the first gets them all."""
    if tried is not next(each for each in tries if each.verb == "am"):
        return []
    subjects = re.findall(r"(?m)^Applying: (.+)", ran.output)
    claims = [Claim(tried.action, branch=tried.branch, message=subject) for subject in subjects]
    if claims and "Patch failed at" in ran.output:
        claims.pop()
    elif claims and not _succeeded(tried, None, ran):
        claims[-1].verdict = UNCONFIRMED
    return claims


def _take_own(announced: list[Claim], tried: Try) -> Claim | None:
    for claim in announced:
        if tried.action == claim.action or tried.verb == "pull":
            announced.remove(claim)
            claim.branch = claim.branch or tried.branch
            claim.message = tried.message
            return claim
    return None


# What it did not


def _unnamed(tried: Try, verdict: int, ran: Ran) -> Claim:
    claim = Claim(tried.action, "", tried.branch, tried.message, verdict=verdict)
    if tried.verb == "commit":
        words = [word for word in tried.arguments if not re.match(r"-|[12&]?>|/dev/", word)]
        claim.takes_all_staged = all(subject_of(word) == tried.message for word in words)
        needs_a_change = {"--amend", "--allow-empty"}.isdisjoint(tried.arguments)
        would_complain = not (tried.is_redirected or tried.is_piped)  # of "nothing to commit"
        claim.had_changes = needs_a_change and would_complain and _was_reached(tried, ran)
    elif tried.verb == "merge" and not tried.message:
        claim.merges = next((word for word in tried.arguments if not word.startswith("-")), "")
    return claim


def _verdict(tried: Try, reached: Try | None, ran: Ran) -> int:
    """`reached` is the next try that git named."""
    if not tried.always_commits:
        return _verdict_on_a_merge(tried, ran)
    if _succeeded(tried, reached, ran):
        return CONFIRMED
    if not is_over(ran):
        return UNCONFIRMED
    if not tried.may_say_nothing or _failed(tried, ran):
        return REFUTED
    is_cut = tried.is_piped and not (tried.is_quiet or tried.is_redirected)
    return CONFIRMED if is_cut and _shows_the_end_of_its_summary(tried, ran) else UNCONFIRMED


def _verdict_on_a_merge(tried: Try, ran: Ran) -> int:
    """Or on a rebase, or on a pull, which is so seldom a commit that only git's word counts."""
    is_silent = tried.may_say_nothing or not is_over(ran)
    if tried.verb == "pull" or not is_silent or _failed(tried, ran):
        return REFUTED
    if re.search(_NO_MERGE, ran.output) or "Successfully rebased" in ran.output:
        return REFUTED
    is_forced = "--no-ff" in tried.arguments and tried.is_piped
    return CONFIRMED if is_forced and _shows_the_end_of_its_summary(tried, ran) else UNCONFIRMED


def _succeeded(tried: Try, reached: Try | None, ran: Ran) -> bool:
    on_success = tried.run_on_success()
    if _printed_status(tried, ran) == "0" and _was_reached(tried, ran):
        return True
    if tried.command.may_be_bypassed:
        return False
    if tried.command.then == "||" and tried.following and _was_reached(tried, ran):
        fallback = tried.following[0]
        is_an_error = fallback.program == "exit" and fallback.arguments != ["0"]
        if (is_an_error and not ran.failed) or _has_not_run(fallback, ran):
            return True
    if reached and any(each is reached.command for each in on_success):
        return True
    if any(_has_run(each, tried, ran) for each in on_success):
        return True
    is_sure_to_run = not tried.command.is_conditional
    return is_sure_to_run and _decides_the_status(tried) and is_over(ran) and not ran.failed


def _failed(tried: Try, ran: Ran) -> bool:
    following = tried.following
    if _printed_status(tried, ran) not in ("", "0"):
        return True
    if ran.failed and is_over(ran) and not (following or tried.command.is_conditional):
        return True
    if tried.command.then == "||" and following and _has_run(following[0], tried, ran):
        return True
    on_success = tried.run_on_success()
    if is_over(ran) and on_success and _has_not_run(on_success[0], ran):
        return True
    others = [*tried.before, *following]
    if tried.verb != "commit" or any_is(others, "commit", "cherry-pick", "revert"):
        return False
    statuses = sum(map(shows_a_long_status, others))
    return len(re.findall(NOTHING_TO_COMMIT, ran.output)) > statuses


def _decides_the_status(tried: Try) -> bool:
    """Whether the line is an error if it fails."""
    last = [tried.command, *tried.following][-1]
    is_lenient = last.program in _TESTS or any_is([last], "diff", "grep") or last.then == "&"
    return len(tried.run_on_success()) == len(tried.following) and not is_lenient


def _was_reached(tried: Try, ran: Ran) -> bool:
    """Whether nothing before it is likely to have kept it from running."""
    conditions = list(takewhile(lambda command: command.then == "&&", reversed(tried.before)))
    are_harmless = all(
        each.program in ("cd", "echo") or any_is([each], "add") for each in conditions
    )
    if tried.command.is_conditional or not are_harmless or not is_over(ran):
        return False
    return not (conditions and re.search(_TROUBLE, ran.output))


def _printed_status(tried: Try, ran: Ran) -> str:
    """By an `echo "status $?"` right after it."""
    is_followed = tried.following and tried.command.then in (";", "\n")
    if not is_followed or tried.following[0].program != "echo":
        return ""
    start, mark, end = " ".join(tried.following[0].arguments).partition("$?")
    printed = re.findall(rf"(?m)^{re.escape(start)}(\d+){re.escape(end)}$", ran.output)
    return str(printed[0]) if mark and len(printed) == 1 else ""


def _shows_the_end_of_its_summary(tried: Try, ran: Ran) -> bool:
    others = [*tried.before, *tried.following]
    has_other_figures = any_is(others, "diff", "show", "log", "commit", "merge", "pull", "stash")
    return not has_other_figures and re.search(_END_OF_A_SUMMARY, ran.output) is not None


def _has_run(command: SimpleCommand, tried: Try, ran: Ran) -> bool:
    """Whether the output has what only that command of the line prints."""
    others = [each for each in (*tried.before, *tried.following) if each is not command]
    if command.program == "echo":
        words = " ".join(command.arguments)
        is_alone = not any(each.arguments == command.arguments for each in others)
        return bool(words) and is_alone and words in ran.output.split("\n")
    verb = of_git(command)[0]
    if verb == "push" and not any_is(others, "push", "pull", "fetch", "clone"):
        return re.search(_OF_A_PUSH, ran.output) is not None
    if verb in ("log", "show") and not any_is(others, "log", "show", "reflog"):
        return any(known_subject(tried.message) in subject for _, subject in log_in(ran.output))
    return False


def _has_not_run(command: SimpleCommand, ran: Ran) -> bool:
    """Whether it would have printed something that is not there."""
    words = " ".join(command.arguments)
    is_plain = re.fullmatch(r"\w[\w ,.!:-]*", words) and command.then not in PIPES
    return command.program == "echo" and bool(is_plain) and words not in ran.output
