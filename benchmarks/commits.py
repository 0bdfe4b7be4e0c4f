"""How often `commits` is right, against real git.

Each line of a file in `commit_forms/` is a form: one or more commands, with " ;; " between them.
It runs in a new repository in each of the `SITUATIONS`, and git's objects say what it made.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import Row
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.commits.trail import follow, is_worth_reading
from opencli_nb.transcripts.commits.tries import Ran

FORMS = Path(__file__).with_name("commit_forms")
AGENT = "agent@example.com"
# `main` and `origin/main` have each gone on, `tax` has left `main`, and `ahead` has not.
PREPARE = """
git init -q --bare -b main remote && git init -qb main work && cd work
save() { echo "$1" > "$1"; git add .; git commit -qm "$2"; }
save a.py Start; save b.py Second
git remote add origin ../remote; git switch -qc theirs; save theirs.py Theirs
git push -q origin theirs:main; git switch -qc tax main; save tax.py Tax; save vat.py VAT
git switch -q main; save c.py Third; git branch -qu origin/main; git config pull.rebase false
git switch -qc ahead; save ahead.py Ahead; git switch -q main
"""
_HOOK = "for h in pre-commit pre-merge-commit pre-rebase; do printf '#!/bin/sh\\n%s\\n' '{}' \
> .git/hooks/$h; chmod +x .git/hooks/$h; done"
_A_STEP = re.compile(r"[^:]*\((?:pick|fixup|squash|reword|start)\)")
_EDIT = "echo more >> a.py"
SITUATIONS = {
    "changed": _EDIT,
    "unchanged": "true",
    "a silent hook refuses": f"{_EDIT}; {_HOOK.format('exit 1')}",
    "a hook says no": f"{_EDIT}; {_HOOK.format('echo no; exit 1')}",
    "unchanged, and a silent hook refuses": _HOOK.format("exit 1"),
}


class Outcome(NamedTuple):
    made: list[str]  # hashes; of a rebase, its last
    listed: list[rows.Commit]

    def counts(self) -> Counter[str]:
        confirmed = [row for row in self.listed if row.verdict == rows.CONFIRMED]
        possible = [row for row in confirmed if any(sha.startswith(row.sha) for sha in self.made)]
        found = min(len(possible), len(self.made))
        unconfirmed = len(self.listed) - len(confirmed)
        left_open = min(unconfirmed, len(self.made) - found)
        counts = {
            "Made, and confirmed": found,
            "Made, and listed as unconfirmed": left_open,
            "Made, and missed": len(self.made) - found - left_open,
            "Not made, and listed as unconfirmed": unconfirmed - left_open,
            "Confirmed, but not made or with a wrong hash": len(confirmed) - found,
        }
        return Counter(counts)


def measure(scale: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        for path in sorted(FORMS.glob("*.txt")):
            forms = forms_in(path)
            counts: Counter[str] = Counter()
            for form in forms:
                for situation in SITUATIONS:
                    counts.update(outcome_of(form, situation, Path(folder)).counts())
            for name, count in counts.items():
                yield Row(f"{path.stem}, {len(forms)} forms: {name}", count, "commits")


def forms_in(path: Path) -> list[str]:
    return [line.replace("⏎", "\n") for line in path.read_text("utf-8").splitlines()]


def prepare(folder: Path) -> None:
    (folder / "prepared").mkdir()
    _shell(PREPARE, folder / "prepared", "other@example.com").check_returncode()


def outcome_of(form: str, situation: str, folder: Path) -> Outcome:
    shutil.rmtree(folder / "copy", ignore_errors=True)
    work = shutil.copytree(folder / "prepared", folder / "copy") / "work"
    _shell(SITUATIONS[situation], work)
    trail = rows.Trail()
    listed = {}
    for number, command in enumerate(form.split(" ;; ")):
        done = _shell(command, work)
        head = (work / ".git/HEAD").read_text("utf-8")
        output = done.stdout.decode().strip()
        ran = Ran(
            command=command,
            output=f"Exit code {done.returncode}\n{output}" if done.returncode else output,
            failed=done.returncode != 0,
            follows_an_edit=_EDIT in SITUATIONS[situation] and not trail.cleared_at,
            folder=str(work),
            branch=head.partition("refs/heads/")[2].strip(),
        )
        call = rows.CachedCall(0, 0, 1, "", 0, str(number), "Bash", command, number + 1)
        if is_worth_reading(trail, call):
            listed |= {(row.id, row.block): row for row in follow(trail, call, ran)}
    return Outcome(_made(work), [row for row in listed.values() if row.verdict != rows.REFUTED])


def _made(work: Path) -> list[str]:
    """The agent's commits that `HEAD` has been at, less those in the middle of a rebase."""
    log = _shell("git log -g --format='%H %ce %gs' HEAD", work).stdout.decode()
    entries = (line.split(" ", 2) for line in log.splitlines())
    own = (sha for sha, who, why in entries if who == AGENT and not _A_STEP.match(why))
    return list(dict.fromkeys(own))


def _shell(line: str, folder: Path, who: str = AGENT) -> subprocess.CompletedProcess[bytes]:
    names = ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL")
    environment = {**os.environ, **{f"GIT_{name}": who for name in names}, "GIT_EDITOR": "true"}
    return subprocess.run(
        ["bash", "-c", line],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
