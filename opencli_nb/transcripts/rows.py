"""What the cache holds: rows that each depend on one file alone, and where each file was left.

Whatever involves several files, such as which copy of a response counts, is worked out when a
table is asked for. Times are seconds since the epoch, and `offset` is the byte at which the
row's line starts.
"""

from __future__ import annotations

from msgspec import Struct, field

from opencli_nb.conversation.model import AnswerText, Todo
from opencli_nb.transcripts.records import PricedNumbers, title_type

KINDS = ("prompt", "answer", "thinking", "summary", "notice")
PROMPT, ANSWER, THINKING, SUMMARY, NOTICE = range(len(KINDS))
ACTIONS = ("", "added", "changed")
OPENINGS = ("continued", "prompt", "steer", "command", "background")  # how a turn begins
CONTINUED, BY_PROMPT, BY_STEERING = range(3)
# A turn is "steered" if a message went in before it ended, and so it ends as the next one does.
OUTCOMES = ("unfinished", "steered", "done", "stopped", "failed", "limit")
UNFINISHED, STEERED, DONE, STOPPED, FAILED, LIMIT = range(len(OUTCOMES))
REFUTED, UNCONFIRMED, CONFIRMED = range(3)  # what a transcript shows of a try to commit
PULL_REQUEST = "pull request"
UNKNOWN = -1  # a count of lines


class PlacedRow(Struct, gc=False, array_like=True):
    offset: int
    time: float
    turn: int


class PricedRow(PlacedRow, gc=False):
    exits: int  # how many `cost-state` records came before it
    branch: str
    model: str  # with the marks of fast mode and of inference in the US
    input_tokens: int
    output_tokens: int
    cache_write_tokens: int
    cache_read_tokens: int
    cache_write_1h_tokens: int
    web_searches: int


class Response(PricedRow, gc=False):
    agent: str
    id: str

    def with_numbers(self, key: str, numbers: PricedNumbers) -> Response:
        return Response(
            self.offset, self.time, self.turn, self.exits, self.branch, *numbers, self.agent, key
        )


class Total(PricedRow, gc=False):
    """One model's part of a `cost-state` record."""

    counted_since: float


class TurnStart(PlacedRow, gc=False):
    exits: int


class TurnEnd(PlacedRow, gc=False):
    """Where the main agent had got to. A turn that is read again later gets a further one."""

    outcome: int = UNFINISHED
    model: str = ""
    effort: str = ""
    answer: str = ""


class Text(PlacedRow, gc=False):
    agent: str
    id: str
    copy_of: str  # the id it had before a fork renamed it
    digest: int
    kind: int
    text: str
    opening: int = CONTINUED  # unless it begins a turn


class CachedCall(PlacedRow, gc=False):
    """One that is cached before its result comes is cached again after."""

    agent: str
    block: int
    id: str
    tool: str
    target: str
    result_offset: int = -1
    result_time: float = 0
    is_error: bool = False
    denied: bool = False
    action: int = 0
    path: str = ""
    added: int = 0
    removed: int = 0


class Commit(PlacedRow, gc=False):
    """Or a pull request. Its place is that of the call's result.

    It is cached again, with a higher `revision`, when a later command shows more of it.
    """

    agent: str
    block: int  # counts those of one call
    id: str  # the call's
    action: str
    sha: str
    branch: str
    message: str
    pr: str
    verdict: int
    revision: int = 0


class Claim(Struct, gc=False, array_like=True):
    """What is known of a commit so far, and which looks at the repository could tell more."""

    action: str
    sha: str = ""
    branch: str = ""
    message: str = ""
    pr: str = ""
    verdict: int = CONFIRMED

    folder: str = ""
    parent: str = ""  # where the branch was before, if that is known
    merges: str = ""  # the branch, which git names in the subject
    is_latest: bool = False  # git has changed nothing since
    was_pushed: bool = False
    takes_all_staged: bool = False  # so anything that is still staged shows a refusal
    had_changes: bool = False  # so a clean status shows that it was made

    def columns(self) -> tuple[str, str, str, str, str, int]:
        """Those of a `Commit`."""
        return self.action, self.sha, self.branch, self.message, self.pr, self.verdict


class OpenCommit(Struct, gc=False, array_like=True):
    """One whose hash has not been seen."""

    row: Commit
    claim: Claim
    patience: int  # how many more git commands are read for it


class Trail(Struct, gc=False, array_like=True):
    """What one agent's git commands have shown so far."""

    turn: int = 0
    head: str = ""  # its latest commit, while nothing is known to have moved the branch since
    cleared_at: int = 0  # the offset of the last command that may have left nothing to commit
    hashes: list[str] = []  # of its latest commits
    open: list[OpenCommit] = []


class Problem(Struct, gc=False):
    line: int
    reason: str


ROW_TYPES: dict[str, type[Struct]] = {
    "responses": Response,
    "totals": Total,
    "turns": TurnStart,
    "endings": TurnEnd,
    "texts": Text,
    "commits": Commit,
    "calls": CachedCall,
    "problems": Problem,
}


class Scanned(Struct, gc=False, array_like=True):
    """What is known of a file so far, which is also all that is needed to read on."""

    id: int
    path: str
    session_id: str
    agent_id: str
    whole: bool  # False: only what `usage` needs was read
    signature: tuple[int, int, int, int] = (0, 0, 0, 0)
    offset: int = 0
    lines: int = 0
    fingerprint: tuple[int, int] | None = None  # of what was read; None if it must be read again
    damaged_lines: int = 0

    project: str = ""
    branch: str = ""
    entrypoint: str = ""
    model: str = ""
    forked_from: str = ""
    has_messages: bool = False
    started: float = 0
    last_active: float = 0
    clock: float = 0  # of the latest turn or response
    own_since: float = 0  # when it began to be more than a copy; infinite if it is not yet
    turn: int = 0
    exits: int = 0
    titles: dict[str, str] = {}
    first_prompt: str = ""  # as a title
    title_rank: int = 0
    said: tuple[int, ...] = ()  # hashes of the ids of the user's lines; only kept to read on
    answer: AnswerText = field(default_factory=AnswerText)
    last_answer_digests: list[int] = []  # of the texts of its latest response
    last_response: str = ""
    last_calling: str = ""  # the main agent's latest response that called a tool
    ending: TurnEnd = field(default_factory=lambda: TurnEnd(0, 0, 0))  # of the latest turn
    todos: list[Todo] = []
    running: dict[str, CachedCall] = {}
    edited_at: int = 0  # the offset of the last edit's result
    trail: Trail | None = None  # only kept to read on

    @property
    def title(self) -> str:
        return self.titles.get(title_type(self.titles), self.first_prompt)
