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


class ModelChoice(Struct, rename="camel"):
    """An entry of Claude Code's own list."""

    value: str
    display_name: str = ""
    description: str = ""
    resolved_model: str = ""
    supported_effort_levels: list[str] = []


class InUse(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What Claude Code made of the model and the effort that were asked for."""

    asked_model: str | None = None
    asked_effort: str | None = None
    model: str = ""
    effort: str = ""  # empty for a model that has no such setting
    room: int = 0  # tokens that its context holds


class AgentDetails(Struct, kw_only=True):
    model: str | None = None
    python: str = ""
    signed_in: str = ""
    has_subscription: bool = False
    context: ContextUse | None = None
    connectors: list[Connector] = []
