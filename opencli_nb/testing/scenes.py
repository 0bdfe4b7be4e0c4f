"""Scripts that react to what their tools return, written as generators.

A scene yields a reply that ends in one tool call and is sent that call's result. It keeps no
state: each request plays it again from the prompt, so it survives resumes and runs in many chats.
"""

import json
from collections.abc import Generator
from typing import NamedTuple

from opencli_nb.conversation.model import Json
from opencli_nb.conversation.steps import read_content
from opencli_nb.testing import ModelRequest, Reply, commentary, text, thinking


class Result(NamedTuple):
    text: str
    failed: bool


Scene = Generator[Reply, Result, None]


class ExchangeSoFar(NamedTuple):
    """The newest prompt, what was attached to it, and the results of the tools called since."""

    prompt: str
    attachments: list[str]
    results: list[Result]


def read_exchange(request: ModelRequest) -> ExchangeSoFar:
    results: list[Result] = []
    attachments: list[str] = []
    prompt = ""
    for message in request.body["messages"]:
        content = message["content"]
        blocks: list[Json] = [text(content)] if isinstance(content, str) else content
        texts = [block["text"] for block in blocks if block["type"] == "text"]
        results += [
            Result(read_content(block.get("content"))[0], bool(block.get("is_error")))
            for block in blocks
            if block["type"] == "tool_result"
        ]
        typed = [each for each in texts if not each.startswith(("<", "[Request", "Tool loaded"))]
        if message["role"] == "user" and typed:
            prompt = typed[-1]
            results = []
            attachments = [each for each in texts if each.startswith("<attachment ")]
    return ExchangeSoFar(prompt, attachments, results)


def play(scene: Scene, request: ModelRequest, results: list[Result]) -> Reply:
    """The scene's next reply, with token counts that follow the size of the conversation."""
    try:
        reply = next(scene)
        for result in results:
            reply = scene.send(result)
    except StopIteration:
        reply = Reply("That is all for this one.")
    if request.body.get("thinking", {}).get("display") == "updates":
        reply.blocks = _as_a_current_model(reply)
    size = len(json.dumps(request.body)) // 4
    new = len(request.newest_turn) // 4
    reply.usage |= {
        "input_tokens": 4,
        "cache_creation_input_tokens": new,
        "cache_read_input_tokens": max(size - new, 0),
        "output_tokens": len(json.dumps(reply.blocks)) // 3,
    }
    return reply


def gives_up(result: Result) -> Reply:
    said = result.text.strip().partition("\n\n")[0][:400].replace("\n", "\n> ")
    return Reply(f"I stopped there, as that step did not go through:\n\n> {said}")


def _as_a_current_model(reply: Reply) -> list[Json]:
    """It hides its reasoning, and its words before a tool call are commentary."""
    blocks = [thinking()]
    for block in reply.blocks:
        is_commentary = block["type"] == "text" and reply.stop_reason == "tool_use"
        blocks.append(commentary(block["text"]) if is_commentary else block)
    return blocks
