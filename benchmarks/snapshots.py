"""What snapshots add to a turn, and what diffs, reverts and git state take."""

from __future__ import annotations

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import opencli_nb as oc
from benchmarks.report import Row, seconds
from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.file_changes.git_state import changes_since_commit, git_state
from opencli_nb.file_changes.tracking import Tracker
from opencli_nb.testing import ModelRequest, Reply, ScriptedModel, tool_use
from opencli_nb.testing.scenes import read_exchange
from tests.sessions import on_step
from tests.waiting import until

MB = 2**20
GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")


def measure(scale: int) -> Iterator[Row]:
    folder, count = Path("project").resolve(), 10_000 * scale
    fill(folder, count)
    size = f"{count:,} files, 5 GB"
    tracker = Tracker(folder, "benchmark")
    first = command(tracker, folder, "").duration or 0
    yield Row(f"First snapshot of {size} (once; only a tool waits for it)", first)
    yield from in_a_chat(folder, size)
    waits = [wait_before_a_command(tracker) for _ in range(7)]
    yield Row(
        "Added to each command that may write, when the model takes its time",
        statistics.median(waits),
    )
    yield Row(
        "Snapshots around one command, beside a busy cell", beside_a_busy_cell(tracker, folder)
    )
    yield from changing(tracker, folder, scale)
    yield from in_a_repository(folder, tracker, size, scale)


def fill(folder: Path, count: int) -> None:
    """Small files, 200 MB that gets copied, and 4.8 GB in files that are too large for that."""
    for number in range(count - 100):
        path = folder / f"part-{number // 1000}" / f"day-{number // 50}" / f"{number}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{number},{row},{row * number % 97}\n" for row in range(100)))
    (folder / "data").mkdir()
    for number in range(100):
        with (folder / "data" / f"{number}.bin").open("wb") as file:
            file.write(os.urandom(4 * MB if number < 50 else 1024))
            file.truncate(4 * MB if number < 50 else 98 * MB)  # sparse, as it is never read


def command(tracker: Tracker, folder: Path, line: str) -> Turn:
    """One turn with one command. Its duration is the time spent on snapshots and diffs."""
    time.sleep(0.6)  # so that no earlier snapshot serves this turn
    turn, start = Turn(id="turn"), time.perf_counter()
    tracker.before_tool("step", ToolCall("Bash", {"command": line}))
    ran = (
        seconds(lambda: subprocess.run(line, shell=True, cwd=folder, check=True), 1) if line else 0
    )
    tracker.after_tool("step")
    tracker.finish(turn, None, 1)
    tracker.saved()
    turn.duration = time.perf_counter() - start - ran
    return turn


def in_a_chat(folder: Path, size: str) -> Iterator[Row]:
    """The same turns with the real `claude`, in a chat with snapshots and in one without."""

    def respond(request: ModelRequest) -> Reply | None:
        exchange = read_exchange(request)
        due = int(exchange.prompt.split()[1]) > len(exchange.results)
        # A command that is known only to read would need no snapshot.
        return Reply(tool_use("Bash", command="sh -c :")) if due else None

    with ScriptedModel(respond=respond) as model:
        os.environ.update(model.env)
        tracked = oc.Chat(folder=folder, mode="allow-all")
        plain = oc.Chat(folder=folder, mode="allow-all")
        plain._link.session._queue.tracking.on = False
        with tracked, plain:
            for prompt, job in [
                ("Run 0 commands", "a turn with no tool"),
                ("Run 1 commands", "a turn with one command"),
                ("Run 3 commands", "a turn with three commands"),
            ]:
                pairs = [(timed(tracked, prompt), timed(plain, prompt)) for _ in range(12)][1:]
                added = [statistics.median(a[i] - b[i] for a, b in pairs) for i in (0, 1)]
                if prompt == "Run 0 commands":
                    yield Row(f"Added to the first token, {size}", max(added[0], 0))
                yield Row(f"Added to {job}, {size}", max(added[1], 0), limit=0.1)


def timed(chat: oc.Chat, prompt: str) -> tuple[float, float]:
    """Seconds to the first step, and to the end."""
    time.sleep(0.3)  # so that the last turn's snapshot does not serve this one
    steps: list[float] = []
    stop = on_step(chat, lambda _: steps.append(time.perf_counter()))
    start = time.perf_counter()
    chat.ask(prompt)
    end = time.perf_counter()
    stop()
    tracking = chat._link.session._queue.tracking
    until(lambda: not tracking._one_at_a_time.locked())  # its audit
    return steps[0] - start, end - start


def wait_before_a_command(tracker: Tracker) -> float:
    time.sleep(0.6)
    wait = seconds(lambda: tracker.before_tool("step", ToolCall("Bash", {"command": "make"})), 1)
    tracker.after_tool("step")
    return wait


def beside_a_busy_cell(tracker: Tracker, folder: Path) -> float:
    turns: list[Turn] = []
    thread = threading.Thread(target=lambda: turns.append(command(tracker, folder, "")))
    thread.start()
    while thread.is_alive():
        sum(range(1000))
    return turns[0].duration or 0


def changing(tracker: Tracker, folder: Path, scale: int) -> Iterator[Row]:
    rows = 300_000 * scale
    command(tracker, folder, f"seq {rows} > long.csv")
    for job, line in [
        ("one small file", "echo more >> part-0/day-0/0.csv"),
        ("1,000 small files", "find part-1 -type f -exec sed -i 1d {} +"),
        (f"a tenth of {rows:,} lines", "sed -i 's/0$/0!/' long.csv"),
    ]:
        turn = command(tracker, folder, line)
        yield Row(f"Snapshots and diffs: {job} changed", turn.duration or 0)
        yield Row(f"Revert: {job}", seconds(lambda turn=turn: tracker.revert(turn), 1))
        yield Row(f"Undo: {job}", seconds(lambda turn=turn: tracker.undo_revert(turn), 1))


def three_commands(tracker: Tracker, folder: Path) -> tuple[float, float, float]:
    """Seconds of the check as a turn begins, of the looks during it, and of the audit after it."""
    turn = Turn(id="turn")

    def spent(work: Callable[[], object]) -> float:
        time.sleep(0.3)  # the model takes its time, so that no look serves twice
        return seconds(work, 1)

    opening = spent(lambda: (tracker.begin(turn.id), tracker._queued_scan.result()))
    total = 0.0
    for number in range(3):
        line = f"echo {time.time()} >> part-0/day-0/{number}.csv"
        call = ToolCall("Bash", {"command": line})
        total += spent(partial(tracker.before_tool, line, call))
        subprocess.run(line, shell=True, cwd=folder, check=True)
        total += seconds(partial(tracker.after_tool, line), 1)
    total += spent(lambda: (tracker.finish(turn, None, 1), tracker.saved()))
    assert len(turn.changes) == 3
    return opening, total, seconds(lambda: tracker.audit(turn, None, 1), 1)


def in_a_repository(folder: Path, tracker: Tracker, size: str, scale: int) -> Iterator[Row]:
    def git(*arguments: str) -> None:
        subprocess.run([*GIT, *arguments], cwd=folder, check=True, capture_output=True)

    (folder / ".gitignore").write_text("data/\n")
    git("init"), git("add", "."), git("-c", "gc.auto=0", "commit", "-m", "Start")
    subprocess.run("sed -i 1d part-2/day-40/*", shell=True, cwd=folder, check=True)
    git("gc")
    rounds = [three_commands(tracker, folder) for _ in range(6)]
    openings, turns, audits = zip(*rounds[1:], strict=True)
    status = {"peer": "git status", "theirs": seconds(lambda: git("status", "--porcelain"))}
    yield Row(
        f"Snapshots, a turn with three commands, {size}",
        statistics.median(opening + looks for opening, looks, _ in rounds[1:]),
        **status,
        times_faster=1 if scale >= 10 else None,
    )
    yield Row("Of that, the check as the turn begins", statistics.median(openings))
    yield Row("Of that, the looks during it", statistics.median(turns))
    yield Row("The audit after that turn, which nothing waits for", statistics.median(audits))
    yield Row("Repository, branch and commit", seconds(lambda: git_state(folder)))
    peer = {"peer": "git diff HEAD", "theirs": seconds(lambda: git("diff", "HEAD"))}
    for job, repeats in (("first look", 1), ("next look", 5)):
        ours = seconds(lambda: changes_since_commit(folder), repeats)
        yield Row(f"50 changes since the last commit, {job}", ours, **peer)
