"""What `git log`, `status`, `push` and `rev-parse` show of the commits before them."""

import re
from collections.abc import Collection
from functools import cached_property

from opencli_nb.transcripts.commits.git_commands import (
    any_is,
    goes_elsewhere,
    known_subject,
    of_git,
)
from opencli_nb.transcripts.commits.shell_line import PIPES, SimpleCommand
from opencli_nb.transcripts.commits.tries import Ran
from opencli_nb.transcripts.rows import CONFIRMED, REFUTED, UNCONFIRMED, Claim

NOTHING_TO_COMMIT = r"(?m)^(?:nothing (?:added )?to commit|no changes added)"
_CLEAN = r"(?m)^nothing (?:added )?to commit"
_STAGED = r"(?m)^(?:[MADR][ MD] \S|Changes to be committed)"
_CHANGED = r"(?m)^[ MADRU]{1,2} \S|^fatal"
_BARE_HASH = r"(?m)^([0-9a-f]{7,64})$"
_PUSHED = r"(?m)^ [ +] [0-9a-f]{7,64}\.\.\.?([0-9a-f]{7,64}) +(\S+) -> "
_LINE_OF_A_LOG = r"(?m)^(?:[| ]*\*[| ]+)?([0-9a-f]{7,64})(?: \((?:HEAD|tag:|\w+/).*?\))? (\S.*)"
_ENTRY_OF_A_LOG = r"(?m)^commit ([0-9a-f]{7,64}).*\n(?:.+\n)+\n    (.+)"
# Arguments with which the first hash is that of HEAD, and any text after it is its subject.
_OF_HEAD = (
    r"HEAD|\d+|[12]?>.*|-n?\d*|-s|--(?:oneline|stat|short|graph|decorate|name-\w+|no-patch)"
    r"|--(?:format|pretty)=(?:format:)?(?:oneline|%[hH] %s)"
)
_LOGS = ("log", "show")
_HARMLESS = ("", *_LOGS, "rev-parse", "status", "push", "diff", "tag", "branch", "remote", "fetch")


def log_in(output: str) -> list[tuple[str, str]]:
    """Each hash with its subject, the latest first."""
    return re.findall(_ENTRY_OF_A_LOG, output) or re.findall(_LINE_OF_A_LOG, output)


def shows_a_long_status(command: SimpleCommand) -> bool:
    verb, arguments = of_git(command)
    return verb == "status" and not any(re.match(r"-s|--short|--porc", word) for word in arguments)


def changes_nothing(commands: list[SimpleCommand], folder: str) -> bool:
    """Whether the branch and what is staged stay as they are, and git stays in this repository."""
    return all(of_git(c)[0] in _HARMLESS and not goes_elsewhere(c, folder) for c in commands)


def is_same(sha: str, other: str) -> bool:
    """Either may be shortened."""
    return bool(sha and other) and (sha.startswith(other) or other.startswith(sha))


class Look:
    """`commands` came after a commit. The output has that of `before` too."""

    def __init__(
        self, ran: Ran, commands: list[SimpleCommand], before: list[SimpleCommand]
    ) -> None:
        self._ran = ran
        self._commands = commands
        self._before = before

    def settle(self, claim: Claim, taken: Collection[str]) -> None:
        """Add what this shows. `taken` are the hashes of other commits."""
        if claim.merges and claim.is_latest and self._log_of_head:
            subject = self._log[0][1]
            if re.match(rf"Merge [\w -]+ '{re.escape(claim.merges)}'", subject):
                claim.message = subject
        if sha := self._logged(claim, taken):
            claim.sha = sha
            claim.verdict = CONFIRMED
        elif claim.is_latest and changes_nothing(self._commands, self._ran.folder):
            if claim.verdict == UNCONFIRMED:
                claim.verdict = self._verdict(claim)
            if claim.verdict == CONFIRMED:
                self._name_as_head(claim)

    def _logged(self, claim: Claim, taken: Collection[str]) -> str:
        if not claim.message or any_is(self._before, *_LOGS):
            return ""
        hashes = (sha for sha, subject in self._log if subject == claim.message)
        new = next((sha for sha in hashes if not any(is_same(sha, old) for old in taken)), "")
        # A commit that is amended has its subject already.
        is_telling = claim.action != "amended" or claim.verdict == CONFIRMED or claim.parent
        return new if is_telling else ""

    def _verdict(self, claim: Claim) -> int:
        output = self._ran.output
        subject = known_subject(claim.message)
        if is_same(self._head, claim.parent):
            return REFUTED
        if subject and self._log_of_head and not any(subject in each for _, each in self._log):
            return REFUTED
        if claim.action in ("merged", "rebased"):  # these also move the branch without a commit
            return UNCONFIRMED
        if self._head and claim.parent:
            return CONFIRMED
        if self._only("push") and "Everything up-to-date" in output and not claim.was_pushed:
            return REFUTED
        if status := self._only("status"):
            if claim.takes_all_staged and re.search(_STAGED, output):
                return REFUTED
            if claim.had_changes and self._is_clean(status):
                return CONFIRMED
        return UNCONFIRMED

    def _name_as_head(self, claim: Claim) -> None:
        claim.sha = self._head
        if self._log_of_head and not known_subject(claim.message):
            claim.message = self._log[0][1]

    def _is_clean(self, status: SimpleCommand) -> bool:
        """A short status says so with silence, which counts only if it surely ran to the end."""
        if any(not word.startswith("-") for word in of_git(status)[1]):  # only of some files
            return False
        if shows_a_long_status(status):
            return re.search(_CLEAN, self._ran.output) is not None
        line = [*self._before, *self._commands]
        is_heard = not status.is_conditional and status.then not in PIPES
        is_sure_to_run = line[0] is status or line[line.index(status) - 1].then in (";", "\n")
        has_run = is_sure_to_run or (status is line[-1] and not self._ran.failed)
        return is_heard and has_run and not re.search(_CHANGED, self._ran.output)

    def _only(self, *verbs: str) -> SimpleCommand | None:
        """The command with such a verb, if no other could have printed the same."""
        found = [command for command in self._commands if any_is([command], *verbs)]
        return found[0] if len(found) == 1 and not any_is(self._before, *verbs) else None

    def _shows_head(self, *verbs: str) -> bool:
        command = self._only(*verbs)
        if command is None:
            return False
        if command.then in PIPES:
            after = self._commands[self._commands.index(command) + 1 :]
            if not after or after[0].program not in ("head", "cat"):
                return False
        return all(re.fullmatch(_OF_HEAD, word) for word in of_git(command)[1])

    @cached_property
    def _log(self) -> list[tuple[str, str]]:
        return log_in(self._ran.output) if any_is(self._commands, *_LOGS) else []

    @cached_property
    def _log_of_head(self) -> bool:
        return bool(self._log) and self._shows_head(*_LOGS)

    @cached_property
    def _head(self) -> str:
        if self._log_of_head:
            return self._log[0][0]
        shown: list[str] = []
        if self._shows_head("rev-parse"):
            shown = re.findall(_BARE_HASH, self._ran.output)
        elif self._only("push"):
            pushed = re.findall(_PUSHED, self._ran.output)
            shown = [sha for sha, source in pushed if source in ("HEAD", self._ran.branch)]
        return shown[0] if len(shown) == 1 else ""
