"""Run every benchmark, or some, each in its own process with a scratch home."""

from __future__ import annotations

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.report import HEADER
from opencli_nb.testing.environment import scratch_environment

HERE = Path(__file__).parent
AREAS = sorted(
    path.stem for path in HERE.glob("[a-z]*.py") if "\ndef measure(" in path.read_text("utf-8")
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of: {', '.join(AREAS)}")
    parser.add_argument("--scale", type=int, default=1, help="10 for ten times the usual size")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if arguments.here:
        for row in importlib.import_module(f"benchmarks.{arguments.areas[0]}").measure(
            arguments.scale
        ):
            print(row, flush=True)
        return 0
    return max(run_apart(area, arguments.scale) for area in arguments.areas or AREAS)


def run_apart(area: str, scale: int) -> int:
    print(f"\n### {area}\n\n{HEADER}", flush=True)
    with tempfile.TemporaryDirectory(prefix="opencli-nb-benchmark-") as home:
        own = {name: os.environ[name] for name in os.environ if name.startswith("BENCHMARK_")}
        environment = {**scratch_environment(Path(home)), **own, "PYTHONPATH": str(HERE.parent)}
        command = [sys.executable, "-m", "benchmarks", area, f"--scale={scale}", "--here"]
        return subprocess.run(command, env=environment, cwd=home, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
