"""Secrets missed and ordinary data masked, beside three maintained scanners.

The peers run if they are on PATH, or in the folder that BENCHMARK_SCANNERS names:
`pip install credsweeper detect-secrets kingfisher-bin`. Kingfisher carries the rules of
Betterleaks, the successor of Gitleaks. None is let on the network.

A peer has found a secret if it reports anything in the case's file. We have only if no six
characters of it in a row are left. We get the text alone, and the peers its file name too.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.masking_cases import Case, load
from benchmarks.report import Row
from opencli_nb.masking.redaction import Redactor

SETS = ("tuned", "held_out")
DRAWS = 5  # of each form, with other random values


def measure(scale: int) -> Iterator[Row]:
    for name in SETS:
        for kind, job in (("secrets", "Secrets missed"), ("ordinary", "Ordinary data masked")):
            cases = [case for seed in range(DRAWS) for case in load(f"{name}_{kind}", seed)]
            title = f"{job}, {name.replace('_', '-')} set ({len(cases) // DRAWS} forms)"
            ours = 100 * sum(map(is_wrong, cases)) / len(cases)
            yield Row(title, ours, "%", limit=5 if kind == "secrets" else None)
            for peer, flagged in _peers(cases):
                wrong = len(cases) - len(flagged) if kind == "secrets" else len(flagged)
                yield Row(f"The same, by {peer}", 100 * wrong / len(cases), "%")


def is_wrong(case: Case) -> bool:
    masked = Redactor().text(case.text)
    return case.leaks(masked) if case.secrets else masked != case.text


def _peers(cases: list[Case]) -> Iterator[tuple[str, set[str]]]:
    """Each peer, and the cases in which it reported something."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(cases):
            file = Path(scratch, "cases", str(number), case.name)
            file.parent.mkdir(parents=True)
            file.write_text(case.text, "utf-8")
        for peer, scan in _SCANS.items():
            if program := shutil.which(peer, path=os.environ.get("BENCHMARK_SCANNERS")):
                yield peer, {Path(path).parent.name for path in scan(program, Path(scratch))}


def _output(folder: Path, *command: str) -> str:
    """The exit code says whether there were findings."""
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def _credsweeper(program: str, folder: Path) -> list[str]:
    _output(folder, program, "--path", "cases", "--save-json", "found.json")
    findings = json.loads((folder / "found.json").read_text("utf-8"))
    return [finding["line_data_list"][0]["path"] for finding in findings]


def _detect_secrets(program: str, folder: Path) -> list[str]:
    report = _output(folder, program, "scan", "--no-verify", "--all-files", "cases")
    return list(json.loads(report)["results"])


def _kingfisher(program: str, folder: Path) -> list[str]:
    options = ("--no-validate", "--no-update-check", "--no-dedup", "--confidence=low")
    lines = _output(folder, program, "scan", "cases", *options, "--format=jsonl").splitlines()
    return [row["finding"]["path"] for row in map(json.loads, lines) if "finding" in row]


_SCANS: dict[str, Callable[[str, Path], list[str]]] = {
    "credsweeper": _credsweeper,
    "detect-secrets": _detect_secrets,
    "kingfisher": _kingfisher,
}
