"""The least that a panel can be if its chats outlast the server: a box, a socket and the SDK.

This is a server extension, and also the process to which that passes each message.
It shows the prompt and the answer, saves nothing, and has no sandbox or approvals.
"""

import asyncio
import sys
from typing import Any

from opencli_nb.lab.sockets import PageSocket, add_route

PAGE = """() => {
  const panel = document.body.appendChild(document.createElement("div"));
  panel.id = "bare-panel";
  panel.style = "position: fixed; inset: 30px 0 30px auto; width: 300px; z-index: 99";
  const box = panel.appendChild(document.createElement("textarea"));
  const show = (text) => (panel.appendChild(document.createElement("p")).textContent = text);
  const socket = new WebSocket(`${jupyterapp.serviceManager.serverSettings.wsUrl}opencli-nb/bare`);
  socket.onmessage = ({ data }) => show(JSON.parse(data));
  box.onkeydown = (event) => {
    event.stopPropagation();
    if (event.key !== "Enter") return;
    event.preventDefault();
    socket.send(box.value);
    show(box.value);
    box.value = "";
  };
}"""


class BareSocket(PageSocket):
    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        pipe = asyncio.subprocess.PIPE
        command = sys.executable, "-m", __name__
        self._chat = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        self._answers = asyncio.create_task(self._pass_answers())

    def on_message(self, text: str | bytes) -> None:
        assert self._chat.stdin
        self._chat.stdin.write(f"{text!s}\n".encode())

    def on_close(self) -> None:
        assert self._chat.stdin
        self._chat.stdin.close()

    async def _pass_answers(self) -> None:
        assert self._chat.stdout
        async for line in self._chat.stdout:
            self.write_json(line.decode())


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(app: Any) -> None:
    add_route(app, "bare", BareSocket)


async def _chat() -> None:
    import claude_agent_sdk as sdk  # the server is not to wait for it

    options = sdk.ClaudeAgentOptions(
        system_prompt={"type": "preset", "preset": "claude_code"}, include_partial_messages=True
    )
    async with sdk.ClaudeSDKClient(options) as client:
        while prompt := await asyncio.to_thread(sys.stdin.readline):
            await client.query(prompt)
            async for message in client.receive_response():
                if text := getattr(message, "event", {}).get("delta", {}).get("text"):
                    print(text, flush=True)


if __name__ == "__main__":
    asyncio.run(_chat())
