"""What the model is told of the notebook tools. They are few and wide, as each response is slow."""

from opencli_nb.conversation.model import Json
from opencli_nb.values.schemas import object_schema

_PATH = {"type": "string", "description": "A .ipynb file. Leave it out for the chat's notebook."}
_IDS = {"type": "array", "items": {"type": "string"}}
_EDIT = {
    "type": "object",
    "properties": {
        "op": {"enum": ["insert", "replace", "delete", "move"]},
        "id": {"type": "string", "description": "For replace, delete and move."},
        "after": {
            "type": ["string", "null"],
            "description": "For insert and move: a cell's id, or null for the top.",
        },
        "source": {"type": "string", "description": "For insert and replace: all of the cell."},
        "type": {"enum": ["code", "markdown", "raw"], "description": "For insert. Default: code."},
    },
    "required": ["op"],
}

TOOLS: dict[str, tuple[str, Json]] = {
    "read_notebook": (
        "Read a Jupyter notebook as the user has it now, unsaved work included: ids, sources and "
        "outputs, with pictures. What does not fit is outlined. Use this, not Read, for notebooks.",
        object_schema(
            {"path": _PATH, "cells": _IDS | {"description": 'Only these: ids, or "#20-40".'}}, []
        ),
    ),
    "edit_notebook": (
        "Change cells of a Jupyter notebook, where the user sees it at once. Put all your edits in "
        "one call, with `run` true to also run the code cells that you insert or replace and get "
        "their outputs and plots. The edits apply whole or not at all. Several inserts after one "
        "cell keep their order. Use this, not NotebookEdit or a command, to change or make one.",
        object_schema(
            {"path": _PATH, "edits": {"type": "array", "items": _EDIT}, "run": {"type": "boolean"}},
            ["edits"],
        ),
    ),
    "run_cells": (
        "Run cells in the notebook's own kernel, up to the first error. The outputs land in the "
        "cells, and you get them. `restart` first restarts the kernel, which loses the user's "
        'variables: with "all", it checks that the notebook runs from top to bottom.',
        object_schema(
            {
                "path": _PATH,
                "cells": {"anyOf": [_IDS, {"enum": ["all"]}], "description": 'Ids, or "all".'},
                "restart": {"type": "boolean"},
            },
            ["cells"],
        ),
    ),
}
