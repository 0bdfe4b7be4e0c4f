import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opencli_nb.agent.commands import parse, programs_to_approve


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("ls -la | head -3", []),
        ("git log --oneline && git diff", []),
        ("find . -name '*.py' 2>/dev/null", []),
        ("cd src && npm test 2>&1 | tail", ["npm"]),
        ('python -c "print(1); print(2)"', ["python"]),
        ("npm test && rm -rf x", ["npm", "rm"]),
        ("npm test\nrm x", ["npm", "rm"]),
        ("npm test | tee y", ["npm", "tee"]),
        ("npm test; cat /etc/passwd", ["npm", "cat"]),
        ("find . -delete", ["find"]),
        ("find . '-exec' x", ["find"]),
        ("sort -ro out in", ["sort"]),
        ("sort *", ["sort"]),
        ("git diff --output=x", ["git"]),
        ("git -c core.pager=x log", ["git"]),
        ('grep -rn "/api/users" . --include=*.py', []),
        ('grep -rn "/api/users" /etc', ["grep"]),
        ('grep "/etc/passwd" -e root', ["grep"]),
        ("grep -f '/etc/passwd' x", ["grep"]),
        ("sed -n '1,40p' f | jq .", []),
        ("sed -n '1w out' f", ["sed"]),
        ("sed -n 1p f -i", ["sed"]),
        ("sed -n 1p *", ["sed"]),
        ("jq -n env", ["jq"]),
        ("npm $(rm x)", None),
        ('npm "`rm x`"', None),
        ("npm test > z", None),
        ("npm test >/dev/nullx", None),
        ("npm test & rm x", None),
        ("FOO=1 npm test", None),
        ("sudo npm test", None),
        ("/bin/bash -c ls", None),
        ("'rm' x", None),
        ("", None),
    ],
)
def test_what_needs_approval(command, programs):
    assert programs_to_approve(command, lambda word: not word.startswith("/")) == programs


PIECES = ["a ", "b ", " ", ";", "&&", "|", "&", "\n", "'", '"', "\\", "$(", ")", "`", "#", "2>&1"]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map(lambda parts: "a " + "".join(parts)))
def test_bash_runs_no_program_that_was_not_named(command):
    if commands := parse(command):
        report = 'PATH=/none; command_not_found_handle() { echo "ran $1" >&9; }; exec 9>&1\n'
        ran = subprocess.run(["bash", "-c", report + command], capture_output=True, text=True)
        assert set(ran.stdout.splitlines()) <= {f"ran {words[0]}" for words in commands}
