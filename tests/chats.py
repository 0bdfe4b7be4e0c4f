"""The chat widget in a real page, by what a person sees of it."""

import base64
import io
import shutil
import threading

from PIL import Image
from playwright.sync_api import expect

import opencli_nb as oc

ENDLESS = "Partial words. " + "more " * 600


class ChatPage:
    def __init__(self, within):
        self.root = within.locator(".oc-chat")
        self.composer = self.root.get_by_label("Message", exact=True)
        self.card = self.root.locator(".oc-card")

    def find(self, selector, **options):
        return self.root.locator(selector, **options)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def step(self, line):
        return self.find(".oc-step").filter(has_text=line).first

    def send(self, prompt):
        self.composer.fill(prompt)
        self.composer.press("Enter")
        expect(self.composer).to_have_value("")

    def paste_picture(self):
        Image.new("RGB", (3000, 30), "red").save(picture := io.BytesIO(), "PNG")
        self.root.page.evaluate(
            """async (data) => navigator.clipboard.write([new ClipboardItem({
              "image/png": await (await fetch(`data:image/png;base64,${data}`)).blob() })])""",
            base64.b64encode(picture.getvalue()).decode(),
        )
        self.composer.press("ControlOrMeta+v")

    def wait_for_turns(self, count):
        expect(self.find(".oc-footer")).to_have_count(count)


def open_chat(lab, options="", *, before="", after=""):
    lab.open(f"import opencli_nb as oc\n{before}\nchat = oc.Chat({options})\n{after}\nchat")
    chat = ChatPage(lab.run())
    expect(chat.composer).to_be_visible()
    return chat


def replayed_download(root, tmp_path):
    """Takes the zip that the open menu offers, by keyboard. Returns the folder of its replay."""
    expect(root.get_by_role("menuitem", name="Download")).to_be_focused()
    with root.page.expect_download() as download:
        root.page.keyboard.press("Enter")
    run = oc.Run(shutil.copy(download.value.path(), tmp_path / "run.zip"))
    return run.replay(tmp_path / "there").folder


def hold_back(model, reply):
    """Give `reply` when the script has no other, but not before the returned function is called.

    A state that must be seen on the page would outlast no fixed delay on a busy machine.
    """
    released = threading.Event()

    def respond(request):
        if request.kind != reply.kind:
            return None
        released.wait(60)
        return reply

    model.respond = respond
    return released.set


def newest_request(model):
    return [request for request in model.requests if request.kind == "main"][-1]
