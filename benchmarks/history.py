"""The tables `turns` and `commits`, and searching tool calls, on generated transcripts.

BENCHMARK_EARLIER names a checkout from before those tables. Without it, the first two rows leave
out the time to find their rows in the transcripts.
"""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.catalog import (
    ALL_TABLES,
    as_command,
    cold,
    corpora_folder,
    corpus,
    first,
    in_turns,
    later,
    run,
)
from benchmarks.report import Row

ROUNDS = 15  # a few hundredths are to be told from the noise
BOTH = "more = [oc.turns(), oc.commits()]"


def measure(scale: int) -> Iterator[Row]:
    home = corpus(corpora_folder(), 1000 * scale, 1000 * scale)
    yield from first_read(home, max(1, ROUNDS // scale))
    truth = json.loads((home / "truth.json").read_text("utf-8"))
    run(home, f"assert len(oc.commits()) == {truth['commits']}")
    for name in ("turns", "commits"):
        yield Row(f"`{name}()`, cache on disk", first(home, f"oc.{name}()"))
    memory = run(home, ALL_TABLES, BOTH)["bytes"] / 1e6
    yield Row("Memory, with all other tables loaded", memory, "MB", limit=truth["bytes"] / 2e6)
    yield from searches(home, limit=scale)


def first_read(home: Path, rounds: int) -> Iterator[Row]:
    earlier = os.environ.get("BENCHMARK_EARLIER")
    checkout = {"PYTHONPATH": earlier} if earlier else {}
    without, others, everything = in_turns(
        partial(cold, home, ALL_TABLES, **checkout),
        partial(cold, home, ALL_TABLES),
        partial(cold, home, f"{ALL_TABLES}; {BOTH}"),
        repeats=rounds,
    )
    for job, time in {"the other tables": others, "all, these two included": everything}.items():
        yield Row(f"Added to a first read of {job}", 100 * (time / without - 1), "%", limit=10)
    yield Row("That first read", everything)


def searches(home: Path, limit: float) -> Iterator[Row]:
    run(home, "print(oc.commits().sha.iloc[-1], file=open('sha', 'w'), end='', flush=True)")
    sha = Path("sha").read_text("utf-8")
    find = f"assert len(oc.search({sha!r}, tools=True))"
    yield Row("`search(tools=True)` for a commit's hash", later(home, find), limit=limit)
    yield Row("The same, the first in a process", median(first(home, find) for _ in range(3)))
    yield Row(
        "`opencli-nb search --tools`", as_command(home, "search", sha, "--tools"), limit=limit
    )
    ready = "from opencli_nb.views.dashboard.history import find; oc.sessions()"
    asked = f"assert find({sha!r}, set(), background=False).ids"
    times = [run(home, ready, asked)["seconds"][1] for _ in range(3)]
    yield Row("The dashboard's full text", median(times), limit=limit)
    for pattern in ("KeyError|Traceback", "[0-9a-f]{40}"):
        search = f"oc.search({pattern!r}, regex=True, tools=True)"
        shown = pattern.replace("|", "\\|")
        yield Row(f"The regular expression `{shown}`", later(home, search))
