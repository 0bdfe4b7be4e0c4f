"""A conversation as a notebook: each prompt is a `%%claude` cell, with what followed as output."""

import json

from opencli_nb.conversation.model import Conversation, Json, Turn
from opencli_nb.render.elements import DrawOptions
from opencli_nb.render.html import framed, stylesheet, turn_html
from opencli_nb.render.markdown_export import heading_markdown
from opencli_nb.render.words import EXPORT_MARK

_ADVICE = (
    "Running a `%%claude` cell sends its prompt to your own Claude Code, in a new conversation."
)


def notebook_json(conversation: Conversation, note: str) -> str:
    """`note` says what was masked."""
    heading = f"{heading_markdown(conversation, note)}\n\n{_ADVICE}"
    cells: list[Json] = [
        {"cell_type": "markdown", "source": heading},
        code_cell("%load_ext opencli_nb"),
    ]
    style = f"<style>{stylesheet()}</style>"  # once is enough, as it holds for the whole page
    for turn in conversation.turns:
        if turn.prompt:
            cells.append(code_cell(f"%%claude\n{turn.prompt}"))
        cells[-1]["outputs"].append(_output(turn, conversation, style))
        style = ""
    return with_cells(cells)


def with_cells(cells: list[Json]) -> str:
    """A notebook's file."""
    notebook = {
        # Jupyter moves this to the end when it saves, and from then on the file is the user's.
        "metadata": {
            "generator": EXPORT_MARK,
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        },
        "nbformat": 4,
        "nbformat_minor": 5,
        "cells": [{"id": f"cell-{n}", "metadata": {}, **cell} for n, cell in enumerate(cells, 1)],
    }
    return json.dumps(notebook, ensure_ascii=False, indent=1) + "\n"


def code_cell(source: str) -> Json:
    return {"cell_type": "code", "execution_count": None, "source": source, "outputs": []}


def _output(turn: Turn, conversation: Conversation, style: str) -> Json:
    options = DrawOptions(folder=conversation.folder)
    html = framed(turn_html(turn, options), conversation, heading=False)
    data = {"text/html": style + html, "text/plain": turn.error or turn.text}
    return {"output_type": "display_data", "metadata": {}, "data": data}
