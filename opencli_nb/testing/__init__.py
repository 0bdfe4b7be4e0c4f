"""A scripted model, so that the real `claude` runs in tests and demos with no account."""

from opencli_nb.testing.model import (
    ModelRequest,
    Reply,
    ScriptedModel,
    commentary,
    text,
    thinking,
    tool_use,
)
from opencli_nb.testing.wire import plan_limits

__all__ = [
    "ModelRequest",
    "Reply",
    "ScriptedModel",
    "commentary",
    "plan_limits",
    "text",
    "thinking",
    "tool_use",
]
