from playwright.sync_api import expect

WIDGET = '''
from opencli_nb.notebook.channel import MessageWidget, read_modules, widget_script
from opencli_nb.wire.messages import Command
from opencli_nb.errors import OpencliError

SCRIPT = """
import { Channel } from "./shared/channel.js";
export default { async render({ model, el }) {
  const channel = new Channel(model, () => {});
  const count = await channel.ask({ type: "Count" });
  const refusal = await channel.ask({ type: "Other" }).catch((error) => error.message);
  el.textContent = `${count} ${refusal}`;
} };"""

class Count(Command[int]): pass
class Other(Command[None]): pass

class Counter(MessageWidget):
    _esm = widget_script("counter.js", read_modules("shared") | {"counter.js": SCRIPT})
    count = 0

    def __init__(self):
        super().__init__(Count | Other, self.handle)

    async def handle(self, command):
        if command != Count():
            raise OpencliError("No such action.")
        self.count += 1
        return self.count

counter = Counter()
counter
'''


def test_a_request_is_served_once_and_errors_return_to_the_page(lab):
    lab.open(WIDGET)
    expect(lab.run().locator(".jp-OutputArea-output")).to_have_text("1 No such action.")
    assert lab.execute("print(counter.count)") == "1"
