"""`commits`, against what git itself says."""

# ruff: noqa: E501 (one case a line)

import math
import os
import shlex
import shutil
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opencli_nb as oc
from benchmarks import commits as with_real_git
from opencli_nb.testing import Reply, tool_use
from opencli_nb.transcripts import rows
from opencli_nb.transcripts.commits.trail import follow
from opencli_nb.transcripts.commits.tries import Ran
from tests.catalog.test_turns import assert_sums_agree
from tests.transcript_lines import call

PR = "https://example.com/acme/shop/pull/12"
COMMIT = "git commit --allow-empty"


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True).strip()


def made_by(ran):
    return follow(rows.Trail(), rows.CachedCall(0, 0, 1, "", 0, "a", "Bash", ran.command), ran)


def test_real_commits_outlast_their_repository(model, folder, tmp_path, monkeypatch):
    git("init", "-qb", "main")
    git("config", "user.name", "A")
    git("config", "user.email", "a@example.com")
    (gh := tmp_path / "bin/gh").parent.mkdir()
    gh.write_text(f"#!/bin/sh\necho {PR}\n")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")
    commands = [
        "echo a > a && git add a && git commit -m First",
        "git commit --amend -m 'First, amended'",
        "git commit -m 'Nothing to commit'",
        "git commit -qm 'Nothing either'; echo '[main 1234567] never' > /dev/null",
        f'{COMMIT} -q -m "$(cat <<\'EOF\'\nIt\'s "quiet"\n\nDo not; git commit -m this\nEOF\n)"',
        f"{COMMIT} -qm Logged && git log --oneline -2",
        f"seq 20000; {COMMIT} -m 'After a long output'",
        f"git checkout -b tax; {COMMIT} -m One; {COMMIT} -m Two; false",
        "gh pr create --title Tax --body Adds",
    ]
    model.add(*(Reply(tool_use("Bash", command=command)) for command in commands))
    model.add(
        Reply(tool_use("Agent", description="Help", prompt="Commit", run_in_background=False)),
        Reply(tool_use("Bash", command=f"{COMMIT} -m Delegated"), kind="subagent"),
    )
    with oc.Chat(mode="allow-all") as chat:
        chat.ask("Go")
        with chat.fork() as fork:
            fork.ask("Go on")
    log = git("reflog", "--format=%h %gs").splitlines()[::-1]
    made = [(line.split()[0], line.partition(": ")[2]) for line in log if " commit" in line]
    shutil.rmtree(folder / ".git")

    commits = oc.commits().fillna({"sha": "", "pr": ""})
    assert list(zip(commits.sha, commits.message, strict=True)) == made
    assert commits.action.tolist() == ["committed", "amended", *["committed"] * 6]
    assert commits.branch.tolist() == ["main"] * 5 + ["tax"] * 3
    assert commits.pr.tolist() == [""] * 5 + [PR] * 3
    assert commits.agent_id.notna().tolist() == [False] * 7 + [True]
    assert set(commits.session_id) == {chat.session_id}
    responses = commits.cost_usd / oc.usage().cost_usd[0]
    assert responses.tolist() == pytest.approx([1, 1, 3, 1, 1, 1, 0, 3])
    assert oc.commits(since=commits.timestamp[2]).cost_usd[0] == commits.cost_usd[2]
    assert "Two" in oc.tool_call(commits.iloc[6]).output
    assert oc.search(made[0][0], tools=True).tool_use_id[0] == commits.tool_use_id[0]
    assert oc.search("19999\n20000", tools=True).kind.tolist() == ["tool_output"]
    assert_sums_agree(oc.Catalog())


@pytest.mark.parametrize(
    ("command", "output", "failed", "expected"),
    [
        ("cat log # git commit", "[main 1234567] A", False, []),
        ("echo git commit -qm A", "git commit -qm A", False, []),
        ("cat > a.sh <<EOF\ngit commit -qm A\nEOF", "", False, []),
        ("git commit --dry-run -qm A", "", False, []),
        ("git commit -qm A", "Command running in background with ID: b1", False, []),
        ("git commit -qm A", "Exit code 1\nhook says no", True, []),
        ("git commit -m A; ls", "hook says no", False, []),
        ("git commit -qm A || true", "ruff....Failed", False, []),
        ("git commit -qm A; git log --oneline -1", "hook says no\n1234567 Earlier", False, []),
        ("git commit -qm A; git log --oneline", "nothing to commit\n1234567 A", False, []),
        ("git diff --quiet || git commit -qam A", "", False, []),
        ("if false; then git add .; git commit -qm A; fi", "", False, []),
        ("git merge tax", "Fast-forward", False, []),
        ("gh pr create", f'a pull request for branch "a" already exists:\n{PR}', True, []),
        ("git commit -m A 2>&1 | tail -5", "hook says no", False, []),
        ("git commit -qm A 2>&1 | tail -5", "a.py:1:1: E501 line too long", False, []),
        ("git add .; git commit -qm A; git status -s", "hook says no\nM  a.py", False, []),
        ("git commit -qm A || echo skipped", "hook says no\nskipped", False, []),
        ("git commit -qm A >/dev/null 2>&1 || true", "", False, []),
        ("test -f a && git commit -qm A; echo ok", "ok", False, []),
        ("git commit -m A | tail; git diff --stat HEAD", "hook says no\n 1 file changed", False, []),
        ("git commit -qm A a.py; git status -s", "M  b.py", False, []),
        ("git commit -qm '(ui) A'; git log --oneline", "1234567 (ui) A", False, [("1234567", "main", "(ui) A")]),
        ("git commit -qm A && git push", "Exit code 1\nhook says no", True, []),
        ("wc -c a; git commit -qm A && git log --oneline", "1234567 a\nhook says no", True, []),
        ("git commit -qm A && git push", "Exit code 1\nerror: failed to push some refs", True, [("", "main", "A")]),
        ("git commit -qm A && echo saved && pytest", "Exit code 1\nsaved\n1 failed", True, [("", "main", "A")]),
        ("git commit -m A >/dev/null && git push | tail -1", "", False, [("", "main", "A")]),
        ("pytest; git commit -qm A; git status -s", "3 passed, 0 failed", False, [("", "main", "A")]),
        ("git commit -qm 'Fix error'; git show", "commit 1234567\nAuthor: A\n\n    Fix error", False, [("1234567", "main", "Fix error")]),
        ("git commit -q --amend --no-edit && git log --oneline", "1234567 A\n2345678 B", False, [("1234567", "main", "A")]),
        ("git commit -qm \"$M\" && git log --oneline -1", "1234567 A", False, [("1234567", "main", "A")]),
        ("git commit -qm $'It\\'s\\n\\nBody' && ls", "", False, [("", "main", "It's")]),
        ("git merge -q tax -m A && git log --oneline", "1234567 A", False, [("1234567", "main", "A")]),
        ("git commit -m A; git add .; git commit -m A", "reformatted\n[main 1234567] A", False, [("1234567", "main", "A")]),
        ("git commit -qm A; git commit -qam A; git log --oneline", "1234567 A", False, [("1234567", "main", "A")]),
        ("pytest -s && git commit -m Fix", "[x (root-commit) 2345678] init\n[main 1234567] Fix", False, [("1234567", "main", "Fix")]),
        ("git commit -m Fix", "[main 1234567] By a hook", False, [("1234567", "main", "By a hook")]),
        ("git revert -m 1 HEAD", "[main 1234567] Revert", False, [("1234567", "main", "Revert")]),
        ("git commit -qm A; git log --oneline tax", "1234567 Other", False, []),
        ("git commit -qm $A; git log --oneline | wc -l", "2", False, []),
        ("git commit -qam A\ngit status -s", "", False, [("", "main", "A")]),
        ("git commit -qm 'Fix error'; git log --oneline", "1234567 (HEAD -> main) Fix error", False, [("1234567", "main", "Fix error")]),
        ("git commit -qm A && git rev-parse HEAD", "1234567", False, [("1234567", "main", "A")]),
        ("git commit -m A 2>&1 | tail -1", " 1 file changed", False, [("", "main", "A")]),
        ("git -C ../b -c a=b commit --quiet --message=A", "", False, [("", "", "A")]),
        ("git switch -c tax && git commit -qF - <<EOF\nA\nEOF", "", False, [("", "tax", "A")]),
        ("bash -lc 'A=1 timeout 9 git commit -qm A'", "", False, [("", "main", "A")]),
        ("git commit -m A", "[HEAD détachée 1234567] A", False, [("1234567", "", "A")]),
        ("git merge tax -m A", "Merge made by the 'ort' strategy.", False, [("", "main", "A")]),
        ("git commit -qm A && git commit -m B", "[main 1234567] B", False, [("", "main", "A"), ("1234567", "main", "B")]),
        ("git commit -qm A && git commit -m B && false", "[main 1234567] B", True, [("", "main", "A"), ("1234567", "main", "B")]),
        ("for m in A B; do git commit -m $m; done", "[a 1234567] A\n[a 2345678] B", False, [("1234567", "a", "A"), ("2345678", "a", "B")]),
    ],
)  # fmt: skip
def test_only_what_the_output_shows_counts(command, output, failed, expected):
    ran = Ran(command=command, output=output, failed=failed, branch="main", follows_an_edit=True)
    made = made_by(ran)
    confirmed = [each for each in made if each.verdict == rows.CONFIRMED]
    assert [(each.sha, each.branch, each.message) for each in confirmed] == expected


def test_with_real_git_nothing_is_missed_or_wrongly_confirmed(tmp_path):
    with_real_git.prepare(tmp_path)
    counts = Counter()
    for form in with_real_git.forms_in(with_real_git.FORMS / "tuned.txt"):
        for situation in ("changed", "a silent hook refuses"):
            counts.update(with_real_git.outcome_of(form, situation, tmp_path).counts())
            assert not counts["Confirmed, but not made or with a wrong hash"], (form, situation)
            assert not counts["Made, and missed"], (form, situation)
    assert counts["Made, and listed as unconfirmed"] == 6


@pytest.mark.parametrize("is_read_between", [False, True])
def test_a_later_command_settles_a_quiet_commit(log, as_if_large, monkeypatch, is_read_between):
    monkeypatch.setattr("opencli_nb.catalog.cache.LONG_READ", 1 << 30)
    log.prompt("Go")
    for subject, shown in (("Made", "1234567 Made"), ("Refused", "1234567 Made"), ("Open", "")):
        log.use("Bash", output="", command=f"git commit -qm {subject} 2>/dev/null; true")
        if is_read_between:
            last = oc.commits().iloc[-1]
            assert (last.message, last.confirmed) == (subject, False)
        log.use("Bash", output=shown, command="git log --oneline -1")
    log.commit("Loud")
    commits = oc.commits()
    assert commits[["message", "confirmed"]].values.tolist() == [
        ["Made", True],
        ["Open", False],
        ["Loud", True],
    ]
    assert commits.sha[0] == "1234567"
    responses = commits.cost_usd / oc.usage().cost_usd[0]
    assert responses.tolist() == pytest.approx([1, math.nan, 6], nan_ok=True)


@pytest.mark.parametrize(("head", "is_confirmed"), [("1234567", False), ("2345678", True)])
def test_a_commit_that_was_there_before_confirms_none(log, head, is_confirmed):
    log.prompt("Go")
    log.use("Bash", output="1234567 wip", command="git status -s; git log --oneline -5")
    log.use("Bash", output=f"{head} wip", command="git commit -qm wip 2>&-; git log --oneline -1")
    assert oc.commits().confirmed.tolist() == [is_confirmed]


def test_a_stopped_command_is_unconfirmed_and_leaves_a_pull_request_its_row(log):
    log.prompt("Go")
    log.answer(call("Bash", "toolu_1", command="git commit -m Tax && sleep 99"))
    log.result("toolu_1", "Interrupted", is_error=True, toolCallEnded="stopped_during_run")
    log.use("Bash", output=PR, command="gh pr create -t Tax")
    assert oc.commits()[["action", "confirmed"]].values.tolist() == [
        ["committed", False],
        ["pull request", True],
    ]


PIECES = ["git commit", " -qm ", " -C", "'", '"', "\\", "\n", "<<E", "\nE", "$(cat ", ")", "&&", ";", "#", " ", "a", "\0", "1", "sh -c "]  # fmt: skip
shell_text = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(shell_text, shell_text)
def test_any_line_can_be_read_and_a_quoted_message_stays_one(line, words):
    made_by(Ran(command=line, output=words, failed=False))
    subject = " ".join(f"Fix {words}".replace("\0", "").split())
    command = f"git add . && git commit -qm {shlex.quote(subject)}"
    assert [each.message for each in made_by(Ran(command=command, output="", failed=False))] == [
        subject
    ]


def test_a_pull_request_goes_to_its_branch_or_else_has_a_row(log):
    log.prompt("Go")
    log.use("Bash", output=f"{PR}0", command="gh pr create -t 'Of my own commits'")
    log.commit("Tax", "tax")
    log.commit("Elsewhere")
    log.use("Bash", output=f"Creating…\n\n{PR}\n", command="git push && gh pr create --head me:tax")
    log.commit("Review", "tax")
    assert oc.commits()[["action", "message", "pr"]].fillna("").values.tolist() == [
        ["pull request", "Of my own commits", f"{PR}0"],
        ["committed", "Tax", PR],
        ["committed", "Elsewhere", ""],
        ["committed", "Review", PR],
    ]
