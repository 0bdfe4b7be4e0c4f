"""The only use of the SDK's private names. `pyproject.toml` caps its version for their sake."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import claude_agent_sdk as sdk
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from opencli_nb.conversation.model import Json


class GuardedTransport(SubprocessCLITransport):
    """Starts `claude` through another program."""

    def __init__(self, options: sdk.ClaudeAgentOptions, guard: list[str]) -> None:
        super().__init__("", options)
        self.guard = guard

    def _build_command(self) -> list[str]:
        return [*self.guard, *super()._build_command()]

    def terminate(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):  # it has ended already
                self._process.terminate()


def raw_messages(client: Any) -> AsyncIterator[Json]:
    """Unlike the parsed ones, they have the shape of transcripts and keep each turn's own usage."""
    messages: AsyncIterator[Json] = client._query.receive_messages()
    return messages


async def apply_settings(client: Any, settings: Json) -> None:
    """They lie over the settings file, and replace those that were applied before."""
    request = {"subtype": "apply_flag_settings", "settings": settings}
    await client._query._send_control_request(request)
