"""Following a transcript's git commands, so that later ones settle what earlier ones left open."""

import re

from msgspec.structs import replace

from opencli_nb.transcripts.commits.git_commands import any_is, goes_elsewhere
from opencli_nb.transcripts.commits.looks import Look, changes_nothing, log_in
from opencli_nb.transcripts.commits.shell_line import SimpleCommand, simple_commands
from opencli_nb.transcripts.commits.tries import Ran, Try, may_commit, tries_in
from opencli_nb.transcripts.commits.verdicts import is_over, judged, pull_requests
from opencli_nb.transcripts.rows import (
    CONFIRMED,
    REFUTED,
    CachedCall,
    Claim,
    Commit,
    OpenCommit,
    Trail,
)

LONGEST_COMMAND = 100_000  # characters that are read
PATIENCE = 30  # later git commands that may settle a commit
MOST_OPEN = 20
MOST_HASHES = 50
MOST_OF_A_LOG = 10

_MOVES_HEAD = re.compile(
    r"\b(?:commit|cherry-pick|revert|rebase|merge|pull|am|reset|checkout|switch|bisect)\b"
)
_SHOWS_A_LOG = re.compile(r"\bgit .*\blog\b")
_MAY_CLEAR = re.compile(rf"{_MOVES_HEAD.pattern}|\b(?:stash|restore)\b")


def is_worth_reading(trail: Trail, call: CachedCall) -> bool:
    """Call it for each git command, in order. Most have an output that would tell nothing."""
    if trail.turn != call.turn:  # a person may have used git meanwhile
        trail.turn = call.turn
        trail.head = ""
        for each in trail.open:
            each.claim.is_latest = False
    if trail.open or may_commit(call.target) or _SHOWS_A_LOG.search(call.target):
        return True
    if _MAY_CLEAR.search(call.target):
        trail.cleared_at = call.result_offset
        if _MOVES_HEAD.search(call.target):
            trail.head = ""
    return False


def follow(trail: Trail, call: CachedCall, ran: Ran) -> list[Commit]:
    """The rows of this command, after new ones for the earlier commits that it shows."""
    commands = simple_commands(ran.command[:LONGEST_COMMAND])
    rows = _settle_earlier(trail, commands, ran) if trail.open else []
    claims = [*_claims(trail, commands, ran), *pull_requests(commands, ran)]
    if _MAY_CLEAR.search(ran.command):
        trail.cleared_at = call.result_offset
    for number, claim in enumerate(claims):
        place = call.result_offset, call.result_time, call.turn, call.agent, number, call.id
        row = Commit(*(place + claim.columns()))
        rows.append(row)
        if not (claim.sha or claim.pr):
            trail.open.append(OpenCommit(row, claim, PATIENCE))
    if not trail.open and any_is(commands, "log"):  # agents copy the subjects that they see there
        logged = [sha for sha, _ in log_in(ran.output)[:MOST_OF_A_LOG]]
        trail.hashes += [sha for sha in reversed(logged) if sha not in trail.hashes]
    del trail.open[:-MOST_OPEN]
    del trail.hashes[:-MOST_HASHES]
    return rows


def _settle_earlier(trail: Trail, commands: list[SimpleCommand], ran: Ran) -> list[Commit]:
    rows = []
    look = Look(ran, commands, [])
    tried_again = {each.message for each in tries_in(commands, ran)}
    for each in reversed(trail.open):
        claim = each.claim
        each.patience -= 1
        claim.is_latest &= ran.folder == claim.folder and ran.branch in ("", claim.branch)
        earlier = claim.columns()
        if claim.message not in tried_again:
            _settle(trail, claim, look)
        claim.is_latest &= changes_nothing(commands, ran.folder)
        claim.was_pushed |= any_is(commands, "push")
        if claim.columns() != earlier:
            each.row = replace(
                each.row,
                sha=claim.sha,
                message=claim.message,
                verdict=claim.verdict,
                revision=each.row.revision + 1,
            )
            rows.append(each.row)
        if claim.sha and claim.is_latest:
            trail.head = claim.sha
        if claim.sha or claim.verdict == REFUTED:
            each.patience = 0
    trail.open = [each for each in trail.open if each.patience > 0]
    return rows


def _claims(trail: Trail, commands: list[SimpleCommand], ran: Ran) -> list[Claim]:
    found = judged(list(tries_in(commands, ran)), ran)
    trail.hashes += [claim.sha for _, claim in found if claim.sha]
    for tried, claim in reversed(found):  # as a log lists them
        if not claim.sha:
            _look_in_its_line(trail, tried, claim, ran)
    made = {claim.message for _, claim in found if claim.verdict == CONFIRMED}
    # A hook that reformats files refuses the first try, so lines often have a second.
    kept = [
        (tried, claim)
        for tried, claim in found
        if claim.verdict == CONFIRMED or not (claim.verdict == REFUTED or claim.message in made)
    ]
    if kept:
        tried, claim = kept[-1]
        trail.head = "" if _may_move_head(tried.following) else claim.sha
        if any(goes_elsewhere(each, ran.folder) for each in commands):
            trail.head = ""
    elif _may_move_head(commands):
        trail.head = ""
    return [claim for _, claim in kept]


def _look_in_its_line(trail: Trail, tried: Try, claim: Claim, ran: Ran) -> None:
    is_here = not any(goes_elsewhere(each, ran.folder) for each in (*tried.before, tried.command))
    if is_here and not _may_move_head(tried.before):
        claim.parent = trail.head
    claim.folder = ran.folder
    # A hook can refuse before git notices that there is nothing to commit.
    claim.had_changes &= is_here and ran.follows_an_edit and not _any_says(_MAY_CLEAR, tried.before)
    claim.is_latest = is_over(ran)
    if goes_elsewhere(tried.command, ran.folder):  # unlike a `cd`, that does not hold for the rest
        claim.is_latest = False
    _settle(trail, claim, Look(ran, tried.following, tried.before))
    claim.is_latest &= is_here and changes_nothing(tried.following, ran.folder)
    claim.was_pushed = any_is(tried.following, "push")


def _settle(trail: Trail, claim: Claim, look: Look) -> None:
    look.settle(claim, trail.hashes)
    if claim.sha:
        trail.hashes.append(claim.sha)


def _may_move_head(commands: list[SimpleCommand]) -> bool:
    return _any_says(_MOVES_HEAD, commands)


def _any_says(words: re.Pattern[str], commands: list[SimpleCommand]) -> bool:
    of_git = (" ".join(each.arguments) for each in commands if each.program == "git")
    return any(map(words.search, of_git))
