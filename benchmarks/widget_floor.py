"""The least that a chat in a cell can be: a box, a comm and the SDK. It runs as a cell.

It shows neither the prompt nor a status, saves nothing, and has no sandbox or approvals.
"""

import asyncio
import threading

import anywidget
import claude_agent_sdk as sdk


class BareChat(anywidget.AnyWidget):
    _esm = """
    function render({ model, el }) {
      const box = el.appendChild(document.createElement("textarea"));
      const answer = el.appendChild(document.createElement("p"));
      box.onkeydown = (event) => {
        event.stopPropagation();
        if (event.key !== "Enter") return;
        event.preventDefault();
        model.send(box.value);
        box.value = "";
      };
      model.on("msg:custom", (text) => (answer.textContent = text));
    }
    export default { render };
    """

    def __init__(self) -> None:
        super().__init__()
        loop = asyncio.new_event_loop()
        prompts: asyncio.Queue[str] = asyncio.Queue()
        self.on_msg(lambda _, text, __: loop.call_soon_threadsafe(prompts.put_nowait, text))
        chat = self._chat(prompts)
        threading.Thread(target=loop.run_until_complete, args=[chat], daemon=True).start()

    async def _chat(self, prompts: asyncio.Queue[str]) -> None:
        options = sdk.ClaudeAgentOptions(
            system_prompt={"type": "preset", "preset": "claude_code"},
            include_partial_messages=True,
        )
        async with sdk.ClaudeSDKClient(options) as client:
            while True:
                await client.query(await prompts.get())
                async for message in client.receive_response():
                    if text := getattr(message, "event", {}).get("delta", {}).get("text"):
                        self.send(text)
