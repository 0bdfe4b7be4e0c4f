import os
import re
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import jsonschema
import pandas as pd
import pexpect
import pytest
from pydantic import BaseModel, Field, TypeAdapter

import opencli_nb as oc
from opencli_nb.agent.discovery import find_claude
from opencli_nb.cells.files import read_file
from opencli_nb.cells.model import Focus
from opencli_nb.chat.chat import link_of
from opencli_nb.chat.protocol import Send
from opencli_nb.testing import tour
from opencli_nb.testing.demo import demo
from opencli_nb.testing.schemas import example
from tests.notebooks import saved


@pytest.fixture
def started(tmp_path, monkeypatch):
    with demo(tmp_path) as started:
        monkeypatch.chdir(started.workspace)
        yield started


def agree(request):
    if request.kind == "question":
        return oc.Allow(answers={"Who is the summary for?": "The accountant"})
    return True


def test_every_prompt_that_the_demo_offers_does_real_work(started):
    _, look, fix, revenue, average, review, summary = re.findall(r"\*\*(.+)\*\*", tour.HELP)
    with oc.Chat(approve=agree) as chat:
        assert chat.ask("Why is the sky blue?").text == tour.HELP
        assert "`welcome.ipynb`" in chat.ask(look).text
        assert "**Refunds**" in chat.ask(review).text
        fixed = chat.ask(fix)
        assert fixed.text.startswith("Both tests pass now.")
        assert "shop/report.py" in list(fixed.changes.path)
        assert chat.ask(fix).text == "The tests pass, so there is nothing to fix."
        orders = pd.read_csv("shop/orders.csv").query("status == 'paid' and region == 'North'")
        row = f"| North | {orders.amount.sum():,.2f} |"
        assert row in chat.ask(revenue).text
        paid = pd.read_csv("shop/orders.csv").query("status == 'paid'")
        worked_out = chat.ask(average)
        assert f"**${paid.amount.mean():,.2f}**" in worked_out.text
        assert "<mfrac>" in worked_out._repr_html_()
        assert worked_out.record.steps[0].commentary
        for _ in range(2):
            assert chat.ask(summary).text == "It is in `shop/summary.md`."
        assert row in (started.workspace / "shop/summary.md").read_text()
        assert chat._link.conversation.scripted
    with oc.Chat(folder="shop", approve=lambda request: oc.Deny("Not today")) as chat:
        assert "Not today" in chat.ask(revenue).text


def test_the_notebook_is_mended_and_plotted_in_one_call_in_a_fresh_kernel(started):
    path = started.workspace / "sales.ipynb"

    def ask(chat, prompt):
        focus = Focus(path=str(path), cells=read_file(path).cells, failed="revenue")
        link_of(chat).submit(Send(prompt=prompt, focus=focus)).result()
        return chat.turns[-1].wait()

    with oc.Chat(approve=agree) as chat:
        turn = ask(chat, "Fix this cell and add a plot")
        assert "**North** sold the most, $2,238" in turn.text and len(turn.tool_calls) == 1
        assert "image/png" in saved(path)[-1].outputs[0].data
        assert "is gone" in ask(chat, "Fix the KeyError in cell 3.").text
        turn.revert()
        assert "North" in ask(chat, "Fix the KeyError in cell 3.").text


def test_the_samples_fill_the_tables_and_can_be_resumed(started):
    started.samples.result()
    sessions = oc.sessions()
    assert len(sessions) == 6
    assert (sessions.cost_usd > 0).all()
    assert (sessions.started.max() - sessions.started.min()).days == 19
    assert sessions.open_todos.sum() == 2
    assert oc.tool_calls().is_error.sum() == 1
    assert set(oc.changes().path) == {"features.py", "load.py", "MODEL_CARD.md"}
    with oc.Chat(resume=oc.search("AUC").session_id.iloc[0]) as chat:
        chat.ask("Thanks")
    assert "It was a **leak**" in started.model.requests[-1].history


def test_a_terminal_in_the_demo_asks_nothing_and_needs_no_network(started):
    started.samples.result()
    prompt = "Why is the sky blue?"
    with closing(pexpect.spawn(str(find_claude().path), [prompt], cwd="shop")) as terminal:
        terminal.expect("revenue", timeout=90)  # from the script's answer


def test_the_environment_is_put_back(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    before = dict(os.environ)
    with demo(tmp_path):
        assert "CLAUDE_CODE_USE_BEDROCK" not in os.environ
    assert dict(os.environ) == before


def test_a_chat_never_falls_back_to_the_demo(folder):
    with oc.Chat() as chat, pytest.raises(oc.AgentError, match="login"):
        chat.ask("What is in this folder?")


class Tree(BaseModel):
    name: Annotated[str, Field(min_length=12)]
    children: list["Tree"]
    twin: "Tree | None"


@dataclass
class Invoice:
    due: date
    state: Literal["open", "paid"]
    share: Annotated[float, Field(gt=0, lt=1)]
    year: Annotated[int, Field(ge=2000)]
    debt: Annotated[int, Field(lt=0)]
    pair: tuple[int, str]
    tags: Annotated[list[str], Field(min_length=2)]
    extra: dict[str, bool]


@pytest.mark.parametrize("kind", [Tree, Invoice, list[Invoice], int | None])
def test_the_default_typed_answer_fits_its_schema(kind):
    adapter = TypeAdapter(kind)
    value = example(adapter.json_schema())
    jsonschema.validate(value, adapter.json_schema())
    assert adapter.validate_python(value) is not None
