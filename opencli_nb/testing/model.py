"""A scripted stand-in for the Anthropic Messages API, on 127.0.0.1.

Requests are sorted into kinds (see `classify`). Each takes the first unused reply
of its kind whose `when` matches; with none left it gets a short default answer, so
a side request never eats a reply meant for the conversation. The default answer to a
request for typed data is a value that fits its schema.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opencli_nb.conversation.model import BACKGROUND_ENTRYPOINT, Json
from opencli_nb.testing import wire
from opencli_nb.testing.schemas import example

DEFAULT_USAGE = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_creation_input_tokens": 0,
    "cache_read_input_tokens": 0,
}
DEFAULT_TEXT = {
    "main": "OK.",
    "subagent": "Subagent finished.",
    "compact": "<summary>The conversation so far, in short.</summary>",
    "title": '{"title": "Scripted title"}',
    "side": "OK",
}
SUBSCRIPTION_TOKEN = "made-up-token-for-the-scripted-model"


class Reply:
    """One scripted response, or an HTTP error.

    Args:
        *blocks: Its content. A string is a text block.
        usage: Token counts to report, by the API's names.
        status: Any but 200 makes it an error.
        message: What the error says.
        headers: More HTTP headers, such as `plan_limits()`.
        delay: Seconds before the first byte.
        chunk_delay: Seconds before each streamed piece.
        stop_reason: After "max_tokens", Claude Code asks for the rest.
        cut: How the stream breaks off in its last block: "overload", "connection" or "silence".
        refusal: Why safeguards stop it. After two for "cyber", Claude Code tries another model.
        kind: Which requests it answers: "main", "subagent", "compact", "title" or "side".
        when: Only for a request whose newest message holds this text.
        times: How often it can be used.
    """

    def __init__(
        self,
        *blocks: Json | str,
        usage: Json | None = None,
        status: int = 200,
        message: str = "scripted error",
        headers: dict[str, str] | None = None,
        delay: float = 0.0,
        chunk_delay: float = 0.0,
        stop_reason: str | None = None,
        cut: wire.Cut | None = None,
        refusal: str | None = None,
        kind: str = "main",
        when: str = "",
        times: int = 1,
    ) -> None:
        self.blocks = [wire.text(b) if isinstance(b, str) else b for b in blocks]
        self.usage = {**DEFAULT_USAGE, **(usage or {})}
        self.status = status
        self.message = message
        self.headers = headers or {}
        self.delay = delay
        self.chunk_delay = chunk_delay
        self.cut = cut
        uses_tool = any(b["type"] == "tool_use" for b in self.blocks)
        self.stop_reason = stop_reason or ("tool_use" if uses_tool else "end_turn")
        self.refusal = refusal
        self.kind = kind
        self.when = when
        self.times = times


@dataclass
class ModelRequest:
    """A request the stub saw. `usage` is what it has told the client so far."""

    kind: str
    path: str
    headers: dict[str, str]
    body: Json
    at: float = field(default_factory=time.time)
    message_id: str | None = None
    usage: Json = field(default_factory=dict)
    completed: bool = False

    @property
    def session_id(self) -> str | None:
        return self.headers.get("x-claude-code-session-id")

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def system(self) -> str:
        return _flatten(self.body.get("system", ""))

    @property
    def history(self) -> str:
        """The text of every message."""
        return "\n".join(_flatten(message["content"]) for message in self.body.get("messages", []))

    @property
    def newest_turn(self) -> str:
        """The text of everything after the last assistant message."""
        turn: list[str] = []
        for message in reversed(self.body.get("messages", [])):
            if message["role"] == "assistant":
                break
            turn.insert(0, _flatten(message["content"]))
        return "\n".join(turn)

    @property
    def last_tool(self) -> str | None:
        """The tool whose result this request brings; None if it brings a prompt alone."""
        replies = [m["content"] for m in self.body.get("messages", []) if m["role"] == "assistant"]
        blocks = replies[-1] if replies and isinstance(replies[-1], list) else []
        return next((b["name"] for b in reversed(blocks) if b["type"] == "tool_use"), None)

    @property
    def schema(self) -> Json | None:
        """The JSON Schema of the typed answer that is wanted, if one is."""
        tools = self.body.get("tools", [])
        return next((t["input_schema"] for t in tools if t["name"] == "StructuredOutput"), None)


def classify(request: ModelRequest) -> str:
    """Return main, subagent, compact, title, side, count_tokens or other."""
    path = request.path.partition("?")[0]
    if path == "/v1/messages/count_tokens":
        return "count_tokens"
    if path != "/v1/messages":
        return "other"
    if "<summary> block" in request.newest_turn:  # no header marks it, only the prompt
        return "compact"
    if "x-claude-code-agent-id" in request.headers:
        return "subagent"
    if request.body.get("tools") or BACKGROUND_ENTRYPOINT in request.system:
        return "main"
    schema = request.body.get("output_config", {}).get("format", {}).get("schema", {})
    return "title" if "title" in schema.get("properties", {}) else "side"


class ScriptedModel:
    """The server. Use it as a context manager and give `env` to the CLI.

    Args:
        script: Each request takes the first unused reply that fits.
        respond: Asked when none does. If it gives None, the answer is a short default.
    """

    def __init__(
        self,
        script: Iterable[Reply] = (),
        *,
        respond: Callable[[ModelRequest], Reply | None] | None = None,
    ) -> None:
        self.respond = respond
        self.script = list(script)
        self.requests: list[ModelRequest] = []
        self.headers: dict[str, str] = {}  # sent with every response, such as `plan_limits()`
        self._server = _Server(self)

    def __enter__(self) -> ScriptedModel:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._server.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._server.server_port}",
            "ANTHROPIC_API_KEY": "dummy-key-for-the-model-stub",
        }

    @property
    def subscription_env(self) -> dict[str, str]:
        """In place of `env`: Claude Code then behaves as it does for a subscriber."""
        return self.env | {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": SUBSCRIPTION_TOKEN}

    def add(self, *replies: Reply) -> None:
        """Add to the script.

        Args:
            *replies: They go after those that are there.
        """
        self.script.extend(replies)

    def billed(self, session_id: str | None = None) -> dict[str, int]:
        """Token totals over every request, side requests included.

        Args:
            session_id: Only that conversation's.
        """
        seen = [r for r in self.requests if session_id in (None, r.session_id)]
        return {key: sum(r.usage.get(key, 0) for r in seen) for key in DEFAULT_USAGE}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # the CLI sends dozens of count_tokens calls at once

    def __init__(self, stub: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.stub = stub
        self.stopping = threading.Event()
        self._lock = threading.Lock()

    def take(self, request: ModelRequest) -> Reply:
        with self._lock:
            for reply in self.stub.script:
                if reply.times and reply.kind == request.kind and reply.when in request.newest_turn:
                    reply.times -= 1
                    return reply
        asked = self.stub.respond and self.stub.respond(request)
        if asked:
            return asked
        answer = DEFAULT_TEXT[request.kind]
        if request.kind == "main" and request.schema:
            return Reply(answer, wire.tool_use("StructuredOutput", **example(request.schema)))
        return Reply(answer)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # the CLI hangs up on an interrupt
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length") or 0))
        secret = ("x-api-key", "authorization")
        headers = {k.lower(): v for k, v in self.headers.items() if k.lower() not in secret}
        request = ModelRequest("", self.path, headers, json.loads(raw or b"{}"))
        request.kind = classify(request)
        self.server.stub.requests.append(request)
        if request.kind == "count_tokens":
            self._send_json(200, {"input_tokens": len(raw) // 4})
        elif request.kind == "other":
            self._send_json(404, wire.error(404, "no such route"))
        elif problem := wire.schema_problem(request.body):
            self._send_json(400, wire.error(400, problem))
        else:
            self._answer(request, self.server.take(request))
        request.completed = True

    do_GET = do_HEAD = do_POST

    def _answer(self, request: ModelRequest, reply: Reply) -> None:
        self.server.stopping.wait(reply.delay)
        if reply.status != 200:
            self._send_json(reply.status, wire.error(reply.status, reply.message), reply.headers)
            return
        request.message_id = wire.new_id("msg")
        message: Json = {
            "id": request.message_id,
            "type": "message",
            "role": "assistant",
            "model": request.body.get("model"),
            "content": [wire.with_new_id(block) for block in reply.blocks],
            "stop_reason": reply.stop_reason,
            "stop_details": None,
            "stop_sequence": None,
            "usage": reply.usage,
        }
        if reply.refusal is not None:
            details = {"type": "refusal", "category": reply.refusal, "explanation": None}
            message |= {"stop_reason": "refusal", "stop_details": details}
        if not request.body.get("stream") and reply.cut:
            self._send_json(529, wire.error(529, "Overloaded"), reply.headers)
            return
        if not request.body.get("stream"):
            request.usage = dict(reply.usage)
            self._send_json(200, message, reply.headers)
            return
        self._send_head(200, "text/event-stream", reply.headers)
        events = wire.cut_events(message, reply.cut) if reply.cut else wire.events(message)
        for event in events:
            if event["type"] == "content_block_delta":
                self.server.stopping.wait(reply.chunk_delay)
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
            request.usage.update(event.get("message", event).get("usage", {}))
        if reply.cut == "silence":
            self.server.stopping.wait()

    def _send_head(self, status: int, content_type: str, headers: dict[str, str]) -> None:
        self.send_response(status)
        usual = {"content-type": content_type, "request-id": wire.new_id("req")}
        for name, value in (usual | self.server.stub.headers | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _send_json(self, status: int, payload: Json, headers: dict[str, str] | None = None) -> None:
        self._send_head(status, "application/json", headers or {})
        if self.command != "HEAD":
            self.wfile.write(json.dumps(payload).encode())


def _flatten(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(b.get("text") or _flatten(b.get("content", "")) for b in content)
