"""Tools that run in this process, served to `claude` over the SDK's in-process MCP server."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from opencli_nb.conversation.model import Image, Json


@dataclass(frozen=True)
class ToolResult:
    text: str
    images: list[Image] = field(default_factory=list)
    is_error: bool = False


@dataclass(frozen=True)
class PythonTool:
    """`run` is awaited on the runner, so it must not block. Stop cancels it.

    Two are equal if the model is told the same of them.
    """

    name: str
    description: str
    input_schema: Json
    run: Callable[[Json], Coroutine[Any, Any, ToolResult]] = field(compare=False)
    function: Callable[..., object] | None = field(default=None, compare=False)  # the user's own
