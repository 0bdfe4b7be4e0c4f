"""The demo's script for sales.ipynb. The edits and the run are real, and so are the figures."""

import re

from opencli_nb.conversation.tools import NOTEBOOK_PREFIX
from opencli_nb.testing import ModelRequest, Reply, tool_use
from opencli_nb.testing.scenes import Scene, gives_up, play, read_exchange

NOTEBOOK = "sales.ipynb"
_ASKS = re.compile(r"\b(cell|plot|chart|error|notebook)\b|^fix (this|it)\b", re.IGNORECASE)
_IN_FRONT = re.compile(r"""name=["']([^"']+\.ipynb)["']""")
_CELL = re.compile(r'<cell id="([^"]+)"[^>]*>\n(.*?)\n(?:<output>|</cell>)', re.DOTALL)
_WRONG = '["revenue"]'
_PLOT = """\
axes = revenue.sort_values().plot.barh(figsize=(6, 2.4), title="Revenue by region")
axes.set(xlabel="Paid orders, $", ylabel="")
axes.spines[["top", "right"]].set_visible(False)"""


def respond(request: ModelRequest) -> Reply | None:
    exchange = read_exchange(request)
    told = "\n".join(exchange.attachments)
    in_front = _IN_FRONT.search(told)
    if request.kind != "main" or not in_front or not _ASKS.search(exchange.prompt):
        return None
    scene = _mend(told) if in_front[1].endswith(NOTEBOOK) else _point_to_the_example()
    return play(scene, request, exchange.results)


def _point_to_the_example() -> Scene:
    yield Reply(
        f"This demo's model is a script, which knows one notebook. Open `{NOTEBOOK}` and say "
        "**Fix this cell and add a plot**."
    )


def _mend(told: str) -> Scene:
    sources = dict(_CELL.findall(told))
    if not {"load", "revenue"} <= sources.keys():  # a later message has only what has changed
        reading = yield Reply(tool_use(f"{NOTEBOOK_PREFIX}read_notebook"))
        sources = dict(_CELL.findall(reading.text))
    if "load" not in sources or _WRONG not in sources.get("revenue", ""):
        yield Reply("The one error that this script can mend is gone. Revert, to see it again.")
    edits = [
        {"op": "replace", "id": "load", "source": sources["load"]},  # only so that it runs
        {
            "op": "replace",
            "id": "revenue",
            "source": sources["revenue"].replace(_WRONG, '["amount"]'),
        },
        {"op": "insert", "after": "revenue", "source": _PLOT},
    ]
    result = yield Reply(
        "The orders have no `revenue` column; it is called `amount`.",
        tool_use(f"{NOTEBOOK_PREFIX}edit_notebook", edits=edits, run=True),
    )
    totals = re.findall(r"^([A-Z]\w+) +([\d.]+)$", result.text, re.MULTILINE)
    if result.failed or not totals:
        yield gives_up(result)
    ranked = sorted((float(total), region) for region, total in totals)
    yield Reply(
        f"The cell runs now, with a plot under it. **{ranked[-1][1]}** sold the most, "
        f"${ranked[-1][0]:,.0f}, and {ranked[0][1]} the least, ${ranked[0][0]:,.0f}."
    )
