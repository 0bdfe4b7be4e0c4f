"""The table `commits`: each with its pull request, and with what was spent on the way to it."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from opencli_nb.catalog.cached_rows import Numbers, texts_or_null, with_time
from opencli_nb.catalog.columns import or_null, to_table
from opencli_nb.catalog.filters import Filter
from opencli_nb.catalog.originals import Originals
from opencli_nb.catalog.retries import Retries
from opencli_nb.catalog.spend import Spend
from opencli_nb.transcripts.rows import CONFIRMED, PULL_REQUEST

_TRUNKS = ("main", "master", "")


def commit_table(retries: Retries, originals: Originals, spend: Spend, only: Filter) -> pa.Table:
    cached = retries.cached
    rows = cached.in_order("commits", originals.commits.counted)
    is_confirmed = cached.numbers("commits", "verdict", originals.commits.latest) == CONFIRMED
    rows, requests = _with_pull_requests(retries, rows, is_confirmed[rows].tolist())
    confirmed = is_confirmed[rows]
    conversations = retries.conversation[cached.numbers("commits", "session", rows)]
    times = cached.numbers("commits", "time", rows)
    facts = np.flatnonzero(confirmed)
    paid_for = _next_commit(retries, spend, conversations[facts], times[facts])
    sums = spend.sums(np.append(facts, -1)[paid_for], len(rows))
    sums["cost_usd"][~confirmed] = np.nan
    columns = retries.shared_columns("commits", rows, tool_use_id="id", action="action")
    for name in ("sha", "branch", "message"):
        columns[name] = or_null(cached.text("commits", name, originals.commits.latest[rows]))
    columns |= {"pr": texts_or_null(requests), "confirmed": confirmed}
    table = to_table("commits", columns | sums)
    return table.filter(only.rows(retries, conversations, times))


def _with_pull_requests(
    retries: Retries, rows: Numbers, confirmed: list[bool]
) -> tuple[Numbers, list[str]]:
    """A request goes to its conversation's commits on that branch.

    With none that is confirmed, it keeps its row.
    """
    cached = retries.cached
    conversations = retries.conversation[cached.numbers("commits", "session", rows)].tolist()
    actions, branches, requests = (
        cached.text("commits", name, rows).to_pylist() for name in ("action", "branch", "pr")
    )
    last_branch: dict[int, str] = {}
    waiting: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
    opened: dict[tuple[int, str], str] = {}
    kept = []
    for place, (conversation, branch) in enumerate(zip(conversations, branches, strict=True)):
        if actions[place] != PULL_REQUEST:
            last_branch[conversation] = branch
            requests[place] = opened.get((conversation, branch), "")
            if not requests[place]:
                waiting[conversation, branch].append(place)
            kept.append(place)
            continue
        head = branch or last_branch.get(conversation, "")
        commits = waiting.pop((conversation, head), [])
        for commit in commits:
            requests[commit] = requests[place]
        if not any(confirmed[commit] for commit in commits):
            kept.append(place)
        # Work that began on the trunk was moved to a branch for the request.
        if branch or (commits and head not in _TRUNKS):
            opened[conversation, head] = requests[place]
    return rows[kept], [requests[place] for place in kept]


def _next_commit(retries: Retries, spend: Spend, conversations: Numbers, times: Numbers) -> Numbers:
    """For each row of spend, the place of its conversation's next commit, or -1."""
    keys = with_time(conversations, times)
    order = np.argsort(keys, kind="stable")
    spenders = retries.conversation[spend.session]
    following = np.searchsorted(keys[order], with_time(spenders, spend.time))
    places = np.append(order, -1)[following]
    return np.where(np.append(conversations, -1)[places] == spenders, places, -1)
