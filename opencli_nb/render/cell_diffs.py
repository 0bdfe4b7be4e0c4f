"""A cell's diff, made to be read in a sidebar: lines wrap, and the words that differ stand out."""

import itertools
import re
from html import escape

_WORD = re.compile(r"\w+|.", re.DOTALL)
_CLASSES = {"+": "oc-added", "-": "oc-removed", "@": "oc-hunk"}
_AT_THE_START = ("@@ -0,", "@@ -1,", "@@ -1 ")


def cell_diff_html(diff: str) -> str:
    lines = diff.split("\n")
    if lines[0].startswith(_AT_THE_START):  # line numbers say nothing then
        del lines[0]
    runs = [list(run) for _, run in itertools.groupby(lines, lambda line: line[:1])]
    drawn = [[escape(line[1:], quote=False) for line in run] for run in runs]
    for index, (old, new) in enumerate(itertools.pairwise(runs)):
        if (old[0][:1], new[0][:1]) == ("-", "+") and len(old) == len(new):
            for row, (was, now) in enumerate(zip(old, new, strict=True)):
                drawn[index][row], drawn[index + 1][row] = _with_marks(was[1:], now[1:])
    body = "".join(map(_run_html, runs, drawn))
    return f'<pre class="oc-diff oc-cell-diff">{body}</pre>'


def _run_html(run: list[str], texts: list[str]) -> str:
    sign = run[0][:1]
    name = _CLASSES.get(sign, "oc-same")
    return "".join(f'<span class="{name}"><i>{escape(sign)}</i>{text}\n</span>' for text in texts)


def _with_marks(was: str, now: str) -> tuple[str, str]:
    old = _WORD.findall(was)
    new = _WORD.findall(now)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])

    def marked(words: list[str]) -> str:
        parts = words[:start], words[start : len(words) - end], words[len(words) - end :]
        before, middle, after = (escape("".join(part), quote=False) for part in parts)
        is_part = middle and (before.strip() or after.strip())
        return f"{before}<mark>{middle}</mark>{after}" if is_part else before + middle + after

    return marked(old), marked(new)


def _shared(first: list[str], second: list[str]) -> int:
    """How many words they start with in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((count for count, (a, b) in pairs if a != b), min(len(first), len(second)))
