"""Asking a running `claude` about itself."""

from __future__ import annotations

import logging
from typing import Any

import msgspec

from opencli_nb.conversation.details import AgentDetails, Connector, ContextUse
from opencli_nb.conversation.model import Json

_NOT_IN_USE = ("free space", "autocompact buffer", "compact buffer")
_log = logging.getLogger(__name__)


async def details_of(client: Any, info: Json, *, context: bool) -> AgentDetails:
    """`info` is what it said when it started. Counting its `context` takes a moment."""
    details = AgentDetails(has_subscription="subscriptionType" in info.get("account", {}))
    try:
        status = await client.get_mcp_status()
        details.connectors = msgspec.convert(status["mcpServers"], list[Connector])
        if context:
            usage = await client.get_context_usage()
            details.model = usage["model"]
            details.context = _context_use(usage)
    except Exception:  # it may end at any moment; the next turn would say why
        _log.info("Claude Code did not describe itself", exc_info=True)
    return details


def _context_use(usage: Json) -> ContextUse | None:
    if not usage.get("maxTokens"):
        return None
    parts = {}
    for category in usage.get("categories", ()):
        in_use = not category.get("isDeferred") and category["name"].lower() not in _NOT_IN_USE
        if in_use and category["tokens"]:
            parts[category["name"]] = int(category["tokens"])
    return ContextUse(usage["totalTokens"], usage["maxTokens"], parts)
