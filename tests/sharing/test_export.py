import json
import zipfile

import nbformat
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nbclient import NotebookClient

import opencli_nb as oc
from opencli_nb import places
from opencli_nb.cli import main
from opencli_nb.conversation.model import Attachment, Change, Conversation, Step, Todo, Turn
from opencli_nb.render.markdown_export import conversation_markdown
from opencli_nb.saved.chats import delete_chat
from opencli_nb.sharing.export import FORMATS, export_name
from opencli_nb.testing import Reply, thinking, tool_use
from opencli_nb.views.downloads import exported_file

SECRET = "4fJk9" * 7 + "Z"
TOKEN = f"ghp_{SECRET}"
MARKDOWN = MarkdownIt("commonmark").enable("table")


def contents(path):
    if path.suffix != ".zip":
        return path.read_text()
    with zipfile.ZipFile(path) as archive:
        return "\n".join(archive.read(name).decode() for name in archive.namelist())


def saying(text):
    """A conversation with `text` in every place that holds someone's words."""
    change = Change(path=text, action="added", diff=text, note=text)
    steps = [Step(id=kind, kind=kind, text=text) for kind in ("text", "thinking", "notice")]
    steps += [Step(id="call", kind="tool", tool=text, input={"command": text}, output=text)]
    turn = Turn(
        id="1",
        prompt=text,
        steps=steps,
        model=text,
        error=text,
        value=text,
        changes=[change],
        todos=[Todo(text=text)],
        attachments=[Attachment(name=text, kind=text, text=text)],
    )
    return Conversation(
        title=text, folder=f"/{text}", turns=[turn, Turn(id="2", prompt="The last")]
    )


def test_a_real_conversation_is_whole_and_masked_in_every_format(model, home, folder):
    project = home / "shop"
    project.mkdir()
    model.add(
        Reply(
            thinking("Keep it in a file."),
            tool_use("Write", file_path=str(project / "config"), content=f"t {TOKEN}\n"),
        ),
        Reply(tool_use("Agent", description="Check", prompt="Check it", run_in_background=False)),
        Reply(tool_use("Bash", command="cat config; echo ~"), kind="subagent"),
        Reply(f"The subagent saw {TOKEN}.", kind="subagent"),
        Reply("It is **stored**."),
    )
    with oc.Chat(folder=project, approve=lambda request: True) as chat:
        chat.ask(f"Store the deployment token {TOKEN * 2} for me")
        assert SECRET[:10] in chat.title
        exports = [oc.export(chat, f"chat{suffix}") for suffix in FORMATS]
    exports += [oc.export(chat.session_id[:8], f"saved{suffix}") for suffix in FORMATS]
    delete_chat(chat.id)
    exports += [oc.export(chat.session_id[:8], f"transcript{suffix}") for suffix in FORMATS]
    exports += [oc.export("chat.zip", f"run{suffix}") for suffix in FORMATS]
    for exported in exports:
        text = contents(exported.path)
        for part in ("Store the", "Keep it in", "+t [masked:github-token]", "cat config", "stored"):
            assert part in text, exported
        for private in (SECRET[:10], str(home), "api-request", "<system-reminder"):
            assert private not in text, exported
    assert "Masked: github-token (" in str(exports[0])
    assert "Masked: github-token (" in contents(exports[0].path)
    page = BeautifulSoup(contents(exports[0].path), "html.parser")
    assert "cat config" in page.select_one("details details .oc-target").text
    assert oc.export(chat).path.name == "store-the-deployment-token-for-me.html"


def test_a_colleague_continues_from_the_zip(model, folder, tmp_path, monkeypatch):
    model.add(Reply("The walrus is called Wilma."))
    with oc.Chat() as chat:
        chat.ask("Name the walrus")
        oc.export(chat, "run.zip")
    monkeypatch.setenv("HOME", str(tmp_path / "colleague"))
    with oc.Run("run.zip").resume() as theirs:
        theirs.ask("And its friend?")
    assert "called Wilma" in model.requests[-1].history


def test_the_zip_of_a_recorded_chat_still_replays(model, folder, tmp_path):
    with oc.Chat(record="runs/one") as chat:
        chat.ask("Name the walrus")
        oc.export(chat, tmp_path / "run.zip")
    with oc.Chat(record=tmp_path / "run.zip", replay="only") as chat:
        assert chat.ask("Name the walrus").replayed


def test_the_notebook_is_valid_and_its_cells_send_the_same_prompts(model, folder):
    prompts = ["Two lines\nwith {braces} and $HOME", "%time is plain text"]
    turns = [Turn(id=str(n), prompt=prompt) for n, prompt in enumerate(prompts)]
    turns.insert(1, Turn(id="late", steps=[Step(id="s", kind="text", text="Done later.")]))
    oc.export(Conversation(turns=turns), "out.ipynb")
    notebook = nbformat.read("out.ipynb", as_version=4)
    nbformat.validate(notebook)
    assert notebook.cells[2].outputs[1].data["text/plain"] == "Done later."
    NotebookClient(notebook, timeout=120).execute()
    sent = [request.newest_turn for request in model.requests if request.kind == "main"]
    assert all(prompt in request for prompt, request in zip(prompts, sent, strict=True))


markup = st.sampled_from(
    [
        *["<script>alert(1)</script>", "<img src=//x>", "![a](http://x/a.png)", "![a]", "<!--"],
        *["[a](javascript:alert(1))", "[a]: javascript:b", "[a]", "</title>", "</details>"],
        *["```", "````", "~~~", "`", "\\", "\n", "\n\n", "\r\r", "    ", "- ", "> ", "|", "\ud800"],
    ]
)


@given(st.lists(markup, min_size=1, max_size=6).map("".join))
def test_text_stays_text_in_markdown(text):
    page = BeautifulSoup(MARKDOWN.render(conversation_markdown(saying(text), "")), "html.parser")
    assert not page.select("script, img, title, a:not([href^=http])")
    assert len(page.select("details")) == len(page.find_all("details", recursive=False)) > 0
    assert page.find_all("h2")[-1].text == "Turn 2"


def test_markup_as_a_fences_language_is_put_inside_a_fence():
    answer = '```"><img src=x>\ncode\n```'
    assert f"````\n{answer}\n````" in conversation_markdown(saying(answer), "")


def test_ordinary_markdown_is_kept_as_written():
    answer = "Use `a<b` and [docs](https://example.com):\n\n```html\n<p>\n```\n\nList<int> works."
    assert answer.replace("List<", "List\\<") in conversation_markdown(saying(answer), "")


def test_text_stays_text_in_the_page(folder):
    text = '"></title></style><script>alert(1)</script><img src=x> ![a](http://x/a.png) \ud800'
    page = BeautifulSoup(contents(oc.export(saying(text), "a.html").path), "html.parser")
    assert not page.select("script, img, link")
    assert page.title.text == text.replace("\ud800", "?")


@pytest.mark.parametrize("suffix", FORMATS)
def test_only_an_earlier_export_is_replaced(suffix, folder):
    path = folder / f"mine{suffix}"
    path.write_text("my own work")
    with pytest.raises(oc.OpencliError, match="is not an export, so it was left alone"):
        oc.export(saying("first"), path)
    assert path.read_text() == "my own work"
    oc.export(saying("first"), path, overwrite=True)
    assert "second" in contents(oc.export(saying("second"), path).path)


def test_an_exported_notebook_that_jupyter_saved_is_the_users(folder):
    oc.export(saying("first"), "a.ipynb")
    nbformat.write(nbformat.read("a.ipynb", as_version=4), "a.ipynb")
    with pytest.raises(oc.OpencliError, match="left alone"):
        oc.export(saying("second"), "a.ipynb")


@pytest.mark.parametrize(
    ("source", "path", "message"),
    [
        (saying("a"), "a.pdf", "End its name in .html, .md, .ipynb, .zip"),
        (Conversation(), "a.html", "nothing to export yet"),
        ("abc123", "a.html", "No conversation in"),
        ("runs/missing", "a.html", "does not exist"),
        (42, "a.html", "Cannot export a value of type int"),
        (saying("a"), "/dev/null/a.html", "Cannot write"),
    ],
)
def test_mistakes_get_a_plain_message(source, path, message, folder):
    with pytest.raises(oc.OpencliError, match=message):
        oc.export(source, path)
    assert not list(folder.iterdir())


def test_the_command_masks_own_patterns_or_nothing(folder):
    transcript = places.claude_home() / "projects/shop/abc123.jsonl"
    transcript.parent.mkdir(parents=True)
    message = {"role": "user", "content": f"Bill ACME-7 with {TOKEN}"}
    transcript.write_text(json.dumps({"type": "user", "uuid": "1", "message": message}) + "\n")
    masked = CliRunner().invoke(main, ["export", "abc", "--mask", r"ACME-\d"])
    assert "bill-with.html. Masked: github-token (2), your-pattern (2)." in masked.output
    assert "ACME" not in contents(folder / "bill-with.html")
    CliRunner().invoke(main, ["export", str(transcript), "raw.md", "--no-redact"])
    assert TOKEN in contents(folder / "raw.md")


def test_a_suggested_name_is_safe_and_tells_no_secret():
    assert export_name(f"../Größe: {TOKEN} and ghp_4fJ…", ".md") == "größe-and.md"
    assert export_name("???", ".zip") == "conversation.zip"


def test_a_second_export_with_the_same_default_name_keeps_the_first(folder):
    def titled(prompt):
        return Conversation(title="Same title", turns=[Turn(id="1", prompt=prompt)])

    (folder / "same-title-2.html").write_text("my own work")
    first, second = oc.export(titled("Walrus")), oc.export(titled("Narwhal"))
    third = CliRunner().invoke(main, ["export", str(oc.export(titled("Orca"), "a.zip").path)])
    assert [first.path.name, second.path.name] == ["same-title.html", "same-title-3.html"]
    assert "same-title-4.html" in third.output
    assert "Walrus" in contents(first.path)
    assert contents(folder / "same-title-2.html") == "my own work"
    assert oc.export(titled("Beluga"), overwrite=True).path == first.path
    downloads = [exported_file(titled("Orca"), "Twice", ".md") for _ in range(2)]
    assert [download.name for download in downloads] == ["twice.md", "twice-2.md"]
