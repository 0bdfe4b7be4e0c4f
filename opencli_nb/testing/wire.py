"""What Anthropic's Messages API puts on the wire: blocks, streams, errors and headers."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from typing import Any, Literal

from opencli_nb.conversation.model import Json

# How a stream breaks off: with an error event, a closed connection, or nothing more at all.
Cut = Literal["overload", "connection", "silence"]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_SCHEMA_KEY = "^[a-zA-Z0-9_.-]{1,64}$"
_LIMIT_HEADER = "anthropic-ratelimit-unified"
_WARNING_FROM = 0.9


def text(value: str) -> Json:
    """Words for the user.

    Args:
        value: The words.
    """
    return {"type": "text", "text": value}


def thinking(value: str = "") -> Json:
    """Reasoning.

    Args:
        value: Its summary. Current models hide their reasoning, and send this block empty.
    """
    return {"type": "thinking", "thinking": value, "signature": "c3R1Yg=="}


def commentary(value: str) -> Json:
    """Words between tool calls, which current models send as a `thinking` block.

    Args:
        value: The words.
    """
    return thinking(value)


def tool_use(tool: str, /, **arguments: Any) -> Json:
    """A call that Claude Code will really make.

    Args:
        tool: Its name, such as "Bash".
        **arguments: Its input.
    """
    return {"type": "tool_use", "name": tool, "input": arguments}


def plan_limits(
    five_hour: float = 0.0,
    seven_day: float = 0.0,
    *,
    resets_at: float | None = None,
    overage: bool = False,
) -> dict[str, str]:
    """The headers that tell a subscriber how much of each window is used, from 0 to 1.

    Args:
        five_hour: At 1 they say that the request was refused, so send them with `status=429`.
        seven_day: The same for the week.
        resets_at: When the fuller window starts again, in seconds since the epoch.
        overage: The plan allows paid extra usage, so a request at 1 is answered all the same.
    """
    now = time.time()
    windows = {
        "five_hour": ("5h", five_hour, now + 3 * 3600),
        "seven_day": ("7d", seven_day, now + 3 * 86400),
    }
    fuller = "five_hour" if five_hour >= seven_day else "seven_day"
    headers = {"representative-claim": fuller}
    if overage:
        headers["overage-status"] = "allowed"
    for window, (short, used, reset) in windows.items():
        if window == fuller:
            reset = resets_at or reset
            headers["status"] = _limit_status(used)
            headers["reset"] = str(int(reset))
        headers[f"{short}-utilization"] = str(used)
        headers[f"{short}-status"] = _limit_status(used)
        headers[f"{short}-reset"] = str(int(reset))
    return {f"{_LIMIT_HEADER}-{name}": value for name, value in headers.items()}


def _limit_status(used: float) -> str:
    if used >= 1:
        return "rejected"
    return "allowed_warning" if used >= _WARNING_FROM else "allowed"


def schema_problem(body: Json) -> str | None:
    """Why the API would refuse this request's tools with a 400, if it would."""
    for number, tool in enumerate(body.get("tools", [])):
        keys = tool.get("input_schema", {}).get("properties", {})
        if not all(re.fullmatch(_SCHEMA_KEY, key) for key in keys):
            place = f"tools.{number}.custom.input_schema.properties"
            return f"{place}: Property keys should match pattern '{_SCHEMA_KEY}'"
    return None


def cut_events(message: Json, cut: Cut) -> list[Json]:
    """The stream for a message that breaks off while its last block is still open."""
    ending = 3 if message["content"] else 2  # the stops of the block and of the message
    sent = list(events(message))[:-ending]
    if cut == "overload":
        sent.append(error(529, "Overloaded"))
    return sent


def events(message: Json) -> Iterator[Json]:
    """The stream for one message. The output count is 1 until `message_delta`."""
    opening: Json = {
        "content": [],
        "stop_reason": None,
        "stop_details": None,
        "usage": {**message["usage"], "output_tokens": 1},
    }
    yield {"type": "message_start", "message": {**message, **opening}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty = {**block, "input": {}}
            deltas = _deltas("input_json_delta", "partial_json", json.dumps(block["input"]))
        elif block["type"] == "thinking":
            empty = {**block, "thinking": "", "signature": ""}
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {**block, "text": ""}
            deltas = _deltas("text_delta", "text", block["text"])
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {key: message[key] for key in ("stop_reason", "stop_details", "stop_sequence")},
        "usage": {"output_tokens": message["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _deltas(delta_type: str, key: str, value: str) -> list[Json]:
    size = max(16, len(value) // 200)
    return [{"type": delta_type, key: value[i : i + size]} for i in range(0, len(value), size)]


def error(status: int, message: str) -> Json:
    kind = ERROR_TYPES.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def with_new_id(block: Json) -> Json:
    """A reply may be used many times, but a tool call's id only once."""
    return {**block, "id": new_id("toolu")} if block["type"] == "tool_use" else block


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"
