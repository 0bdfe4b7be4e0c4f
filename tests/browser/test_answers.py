"""Answers as a real model gives them, on a real page."""

import re

import nbformat
from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.conversation.model import Conversation, Step, Turn
from opencli_nb.testing import Reply, commentary, thinking, tool_use
from tests.chats import open_chat

PRICES = "It costs $5 and $10"
ANSWER = rf"{PRICES}, or \(\frac{{1}}{{2}}\) of that."


def test_commentary_shows_and_withdrawn_text_goes(lab, model):
    model.add(
        Reply(thinking(), commentary("A look first."), tool_use("Bash", command="ls")),
        Reply("The total is 41. " * 4, cut="connection", chunk_delay=0.2),
        Reply(thinking(), ANSWER),
    )
    chat = open_chat(lab)
    chat.send("Add up")
    chat.wait_for_turns(1)
    expect(chat.find(".oc-commentary")).to_be_visible()
    expect(chat.find(".oc-thinking")).to_have_count(0)
    expect(chat.find(".oc-answer")).to_have_count(1)
    expect(chat.find("mfrac")).to_be_visible()
    expect(chat.find(".oc-answer")).not_to_contain_text("frac", use_inner_text=True)
    expect(lab.cell(0).locator(".oc-saved mfrac")).to_be_attached()
    expect(lab.cell(0).locator("mjx-container")).to_have_count(0)


def test_a_stop_during_a_retry_keeps_the_cause_and_offers_to_try_again(lab, model):
    model.add(Reply(status=429, headers={"retry-after": "30"}))
    chat = open_chat(lab)
    chat.send("Go")
    status = chat.find(".oc-doing")
    expect(status).to_contain_text("Retrying in")
    expect(status).not_to_have_text(status.inner_text())
    chat.button("Stop").click()
    expect(chat.find(".oc-error")).to_contain_text("The rate limit was reached.")
    chat.button("Try again").click()
    expect(chat.find(".oc-answer")).to_have_text("OK.")


def test_exports_keep_formulas_and_money_in_an_untrusted_notebook(lab, folder):
    turn = Turn(id="t", prompt="Go", steps=[Step(id="s", kind="text", text=ANSWER)])
    conversation = Conversation(title="Is it $5 or $10?", turns=[turn])
    oc.export(conversation, "chat.ipynb")
    notebook = nbformat.read("chat.ipynb", as_version=4)
    oc.export(conversation, "chat.md")
    notebook.cells.append(nbformat.v4.new_markdown_cell((folder / "chat.md").read_text()))
    lab.open(notebook=notebook)
    for cell in (lab.cell(2), lab.cell(3)):
        expect(cell.locator("mjx-container mjx-mfrac")).to_be_visible()
        expect(cell.locator("mjx-container")).to_have_count(1)
        expect(cell).to_contain_text(
            re.compile(re.escape(f"{PRICES}, or ") + "(?!12)"), use_inner_text=True
        )
    expect(lab.cell(0).get_by_role("heading")).to_contain_text("Is it $5 or $10?")
    expect(lab.cell(0).locator("mjx-container")).to_have_count(0)


def test_aligned_equations_are_in_view_on_an_exported_page(lab, folder):
    text = r"\begin{align} a &= b \tag{1} \\ &= c \end{align}"
    turn = Turn(id="t", prompt="Go", steps=[Step(id="s", kind="text", text=text)])
    oc.export(Conversation(turns=[turn]), "chat.html")
    with lab.page.context.new_page() as page:
        page.goto((folder / "chat.html").as_uri())
        expect(page.locator("mi", has_text="c")).to_be_in_viewport()
