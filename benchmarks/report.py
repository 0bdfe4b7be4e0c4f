"""What a benchmark yields, and how it is timed and printed."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

HEADER = "| Job | Ours | Peer | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """One figure, where less is better. A target is a ratio to the peer or a limit, not both."""

    job: str
    ours: float
    unit: str = "s"
    peer: str = ""
    theirs: float | None = None
    times_faster: float | None = None
    limit: float | None = None

    def __str__(self) -> str:
        peer = ratio = target = met = ""
        if self.theirs is not None:
            peer = f"{self.peer}: {self._show(self.theirs)}"
            ratio = f"{self.theirs / self.ours:.1f}x"
            if self.times_faster is not None:
                target = f"{self.times_faster:g}x"
                met = "yes" if self.theirs / self.ours >= self.times_faster else "no"
        if self.limit is not None:
            target = f"under {self._show(self.limit)}"
            met = "yes" if self.ours < self.limit else "no"
        return f"| {self.job} | {self._show(self.ours)} | {peer} | {ratio} | {target} | {met} |"

    def _show(self, value: float) -> str:
        unit = self.unit
        if unit == "s" and value < 1:
            value, unit = value * 1000, "ms"
        return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The median time that `job` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
