"""The catalogue beside ccusage and agentsview, on generated transcripts.

Each peer runs if it is on PATH, or if BENCHMARK_CCUSAGE or BENCHMARK_AGENTSVIEW names it. Name
their native binaries, not the launchers that npm and pip put in front of them.

agentsview's first sync takes minutes. BENCHMARK_CATALOG_FOLDER keeps the corpora and its database
between runs; with BENCHMARK_SKIP_FIRST_SYNC=1 that database is used as it is, and if there is none
agentsview is left out.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.catalog_peers import Agentsview, ccusage, program
from benchmarks.report import Row, seconds
from opencli_nb import places
from opencli_nb.testing.corpus import NEEDLE, generate

REPEATS = 5
TABLES = ("sessions", "messages", "tool_calls", "changes", "usage", "todos", "problems")
ALL_TABLES = f"tables = [{', '.join(f'oc.{name}()' for name in TABLES)}]"
# With the cache in place, these do what a first read must do besides making rows of lines.
FLOOR = "from benchmarks import reading_floor as floor"
USAGE_FLOOR = f"{FLOOR}; floor.only(floor.responses); oc.usage()"
TABLES_FLOOR = f"{FLOOR}; floor.only(floor.every_line); {ALL_TABLES}"
REFRESH = "oc.Catalog().refresh()"

Timer = Callable[[], float | None]


def measure(scale: int) -> Iterator[Row]:
    folder = corpora_folder()
    mixed = corpus(folder, 1000 * scale, 1000 * scale)
    peer, first_sync = synced_agentsview(mixed)
    repeats = max(1, REPEATS // scale)
    yield from without_cache(mixed, "", first_sync, repeats)
    yield from with_cache(mixed, peer, repeats)
    yield from the_rest(mixed)
    if scale > 1:
        return
    earlier = corpus(folder, 1000, 1000, current=0)
    yield from without_cache(earlier, ", no logged requests", None, repeats)
    yield from unusual(corpus(folder, 20_000, 100), "20,000 tiny conversations")
    yield from unusual(corpus(folder, 1, 500), "One conversation of 500 MB")
    yield from long_list(corpus(folder, 100_000, 500))


def corpora_folder() -> Path:
    return Path(os.environ.get("BENCHMARK_CATALOG_FOLDER", "corpora")).resolve()


def corpus(folder: Path, sessions: int, megabytes: int, current: float = 0.5) -> Path:
    path = folder / f"{sessions}-{megabytes}-{current}"
    if not (path / "truth.json").exists():
        shutil.rmtree(path, ignore_errors=True)
        generate(path, sessions, megabytes, current=current)
    return path


def synced_agentsview(home: Path) -> tuple[Agentsview | None, float | None]:
    binary, data = program("agentsview"), home.with_name(f"{home.name}-agentsview")
    if not binary:
        return None, None
    peer = Agentsview(binary, home, data)
    if os.environ.get("BENCHMARK_SKIP_FIRST_SYNC") == "1":
        return (peer if data.exists() else None), None
    shutil.rmtree(data, ignore_errors=True)
    return peer, peer.first_sync()


def without_cache(home: Path, note: str, first_sync: float | None, repeats: int) -> Iterator[Row]:
    timers = (
        partial(cold, home, "oc.usage()"),
        partial(first, home, USAGE_FLOOR),
        partial(cold, home, ALL_TABLES),
        partial(first, home, TABLES_FLOOR),
        partial(ccusage, home),
    )
    usage, usage_floor, everything, floor, theirs = in_turns(
        *(partial(from_memory, home, timer) for timer in timers), repeats=repeats
    )
    yield Row(f"`usage()`, no cache{note}", usage, "s", "ccusage", theirs, 2)
    yield Row(f"All tables, no cache{note}", everything, "s", "ccusage", theirs, 1)
    yield Row(f"The floor for `usage()`{note}", usage_floor, "s", "ccusage", theirs)
    yield Row(f"The floor for all tables{note}", floor, "s", "ccusage", theirs)
    if hasattr(os, "posix_fadvise"):
        pair = (partial(from_disk, home, timer) for timer in (timers[0], timers[-1]))
        usage, theirs = in_turns(*pair, repeats=repeats)
        yield Row(f"`usage()`, no cache, from the disk{note}", usage, "s", "ccusage", theirs)
    if first_sync:
        yield Row(
            "All tables, no cache", everything, "s", "agentsview's first sync", first_sync, 40
        )
    truth = json.loads((home / "truth.json").read_text("utf-8"))
    run(home, f"assert oc.usage().output_tokens.sum() == {truth['output_tokens']}")


def with_cache(home: Path, peer: Agentsview | None, repeats: int) -> Iterator[Row]:
    memory = run(home, ALL_TABLES)["bytes"] / 1e6
    half = json.loads((home / "truth.json").read_text("utf-8"))["bytes"] / 2e6
    yield Row("Memory of the process, all tables loaded", memory, "MB", limit=half)
    ours, report, theirs = in_turns(
        partial(first, home, "oc.sessions()"),
        peer.usage_report if peer else absent,
        partial(ccusage, home),
        repeats=repeats,
    )
    yield Row("`sessions()`, cache on disk", ours, "s", "agentsview's usage report", report, 3)
    yield Row("`sessions()`, cache on disk", ours, "s", "ccusage", theirs, 12)
    yield Row("All tables, cache on disk", median(first(home, ALL_TABLES) for _ in range(3)))

    ours, theirs = in_turns(partial(later, home, REFRESH), peer.sync if peer else absent)
    yield Row("Refresh, no change", ours, "s", "agentsview's sync", theirs, 8)

    def sync_after_append() -> float | None:
        run(home, append(home))
        return peer.sync() if peer else None

    ours, theirs = in_turns(partial(later, home, REFRESH, append(home)), sync_after_append)
    yield Row("Refresh after one appended line", ours, "s", "agentsview's sync", theirs, 20)
    yield Row("`sessions()` after one appended line", later(home, "oc.sessions()", append(home)))

    theirs, matches = peer.search(NEEDLE) if peer else (None, None)
    assert matches != 0
    search = f"assert len(oc.search({NEEDLE!r}))"
    yield Row("`search()`", later(home, search), "s", "agentsview's server", theirs, 3)
    yield Row("`search()`, the first in a process", first(home, search))


def the_rest(home: Path) -> Iterator[Row]:
    largest = largest_transcript(home)
    size = f"{largest.stat().st_size / 1e6:.0f} MB"
    jobs = {
        "One call in full": "oc.tool_call(row)",
        "One diff": "oc.diff(row)",
        "`changes(diff=True)`": "oc.changes(diff=True)",
        "`tool_calls(full=True)`, the last week": "oc.tool_calls(full=True, since='7d')",
        f"Reading the largest conversation ({size})": f"shown = oc.show({largest.stem!r})",
        "Drawing it": "shown._repr_html_()",
        "`to_parquet()`": "oc.to_parquet('parquet')",
        "First `archive()`": "oc.archive()",
        "`archive()`, nothing new": "oc.archive()",
        "Refresh with an archive": REFRESH,
    }
    times = run(home, "row = oc.changes().iloc[-1]", *jobs.values())["seconds"]
    yield from map(Row, jobs, times[1:])
    shutil.rmtree(places.state_home() / "archive")
    for arguments in (["sessions"], ["usage"], ["search", NEEDLE]):
        yield Row(f"`opencli-nb {arguments[0]}`", as_command(home, *arguments))


def as_command(home: Path, *arguments: str) -> float:
    command = [sys.executable, "-m", "opencli_nb.cli", *arguments, f"--dir={home}"]
    return seconds(partial(subprocess.run, command, capture_output=True, check=True), 3)


def unusual(home: Path, name: str) -> Iterator[Row]:
    ours, floor, theirs = in_turns(
        partial(cold, home, ALL_TABLES), partial(first, home, TABLES_FLOOR), partial(ccusage, home)
    )
    yield Row(f"{name}: all tables, no cache", ours, "s", "ccusage", theirs)
    yield Row(f"{name}: the floor for all tables", floor, "s", "ccusage", theirs)
    yield Row(f"{name}: `sessions()`, cache on disk", first(home, "oc.sessions()"))
    yield Row(f"{name}: refresh after one appended line", later(home, REFRESH, append(home)))
    yield Row(f"{name}: memory, all tables loaded", run(home, ALL_TABLES)["bytes"] / 1e6, "MB")


def long_list(home: Path) -> Iterator[Row]:
    """As the dashboard reads it: the first screen, with a look at each file, and then the rest."""
    ready = "from opencli_nb.views.dashboard.list_reader import ListReader"
    read = (
        "reader = ListReader(3650, None, background=False); reader.read_first_screen(); "
        "assert len(reader.read(()).entries) == 100_000"
    )
    shutil.rmtree(places.cache_home(), ignore_errors=True)
    uncached, *cached = (run(home, ready, read)["seconds"][1] for _ in range(1 + REPEATS))
    job = "The dashboard's whole list of 100,000 conversations"
    yield Row(f"{job}, no cache", uncached)
    yield Row(f"{job}, cache on disk", median(cached), limit=2)


def in_turns(*timers: Timer, repeats: int = REPEATS) -> list[Any]:
    """Medians. Taking turns spreads the machine's ups and downs over all of them."""
    rounds = [[timer() for timer in timers] for _ in range(repeats)]
    return [times[0] and median(filter(None, times)) for times in zip(*rounds, strict=True)]


def from_memory(home: Path, timer: Timer) -> float | None:
    """Otherwise the first job waits for the disk, and fills the page cache for its peer."""
    block = bytearray(1 << 20)
    for path in home.rglob("*.jsonl"):
        with path.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass
    return timer()


def from_disk(home: Path, timer: Timer) -> float | None:
    for path in home.rglob("*.jsonl"):
        with path.open("rb", buffering=0) as file:
            os.fsync(file.fileno())  # only what is written can be dropped
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return timer()


def absent() -> None:
    return None


def cold(home: Path, statement: str, **variables: str) -> float:
    shutil.rmtree(places.cache_home(), ignore_errors=True)
    return first(home, statement, **variables)


def first(home: Path, statement: str, **variables: str) -> float:
    """In a new process, with the time to import us."""
    return float(run(home, statement, **variables)["seconds"][0])


def later(home: Path, statement: str, before_each: str = "pass") -> float:
    """In a process that has done it before."""
    return float(median(run(home, *[before_each, statement] * 6)["seconds"][3::2]))


def append(home: Path) -> str:
    """A statement that adds a prompt to the largest transcript."""
    path = largest_transcript(home)
    record = {
        "type": "user",
        "message": {"role": "user", "content": "One more thing."},
        "timestamp": f"{datetime.now(UTC):%FT%T}Z",
        "sessionId": path.stem,
    }
    line = f"json.dumps({record} | {{'uuid': str(uuid.uuid4())}})"
    return f"import json, uuid; print({line}, file=open({str(path)!r}, 'a'), flush=True)"


def largest_transcript(home: Path) -> Path:
    return max(home.glob("projects/*/*.jsonl"), key=lambda path: path.stat().st_size)


def run(home: Path, *statements: str, **variables: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.catalog_calls", *statements]
    environment = {**os.environ, "CLAUDE_CONFIG_DIR": str(home), **variables}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return dict(json.loads(done.stdout))
