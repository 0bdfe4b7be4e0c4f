"""What a running agent says about itself."""

from typing import Any

from msgspec import Struct


class ContextUse(Struct):
    tokens: int
    room: int
    parts: dict[str, int]  # what takes up the tokens


class ConnectorTool(Struct):
    name: str
    annotations: dict[str, Any] | None = None  # its server's own word on what it does


class Connector(Struct):
    """An MCP server."""

    name: str
    status: str = ""
    error: Any = None
    tools: list[ConnectorTool] | None = None


class Suggestion(Struct):
    """A slash command, a skill or a variable, as the composer offers it."""

    name: str
    description: str = ""


class AgentDetails(Struct, kw_only=True):
    model: str | None = None
    python: str = ""
    signed_in: str = ""
    has_subscription: bool = False
    context: ContextUse | None = None
    connectors: list[Connector] = []
