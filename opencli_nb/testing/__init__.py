"""A scripted model, so that the real `claude` runs in tests and demos with no account."""

from opencli_nb.testing.model import ModelRequest, Reply, ScriptedModel
from opencli_nb.testing.wire import commentary, plan_limits, text, thinking, tool_use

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
