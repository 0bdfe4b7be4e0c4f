"""Notebooks on disk, and scripted calls of the notebook tools."""

import nbformat
from nbformat import v4

from opencli_nb.testing import Reply, tool_use

ENDLESS = "import itertools\nfor n in itertools.count(): print(n)"
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 3, 2]);"


def make_notebook(*sources, kernel="python3"):
    """Its code cells have the ids a, b, c and so on."""
    cells = [v4.new_code_cell(text, id=chr(97 + place)) for place, text in enumerate(sources)]
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel}}
    return v4.new_notebook(cells=cells, metadata=metadata)


def saved(path):
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return notebook.cells


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def read(**arguments):
    return Reply(tool_use("mcp__notebook__read_notebook", **arguments))


def edit(*edits, **arguments):
    return Reply(tool_use("mcp__notebook__edit_notebook", edits=list(edits), **arguments))


def run_cells(cells, **arguments):
    return Reply(tool_use("mcp__notebook__run_cells", cells=cells, **arguments))


def replace(cell_id, source):
    return {"op": "replace", "id": cell_id, "source": source}


def insert(after, source, **more):
    return {"op": "insert", "after": after, "source": source, **more}


def delete(cell_id):
    return {"op": "delete", "id": cell_id}


def move(cell_id, after):
    return {"op": "move", "id": cell_id, "after": after}


def tool_steps(turn):
    return [step for step in turn.record.steps if step.kind == "tool"]
