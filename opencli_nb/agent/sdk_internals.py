"""The only use of the SDK's private names. `pyproject.toml` caps its version for their sake."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import claude_agent_sdk as sdk
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

from opencli_nb.conversation.model import Json

# The SDK gives each `claude` its own value of these, or none.
_SET_BY_THE_SDK = frozenset(
    """
    CLAUDECODE CLAUDE_AGENT_SDK_DERIVED_CLIENT_APP CLAUDE_AGENT_SDK_VERSION CLAUDE_CODE_ENTRYPOINT
    CLAUDE_CODE_SDK_READS_SESSION_STATE PWD
    """.split()
)


class GuardedTransport(SubprocessCLITransport):
    """Starts `claude` through the guard, with no variable that `options.env` lacks."""

    def __init__(self, options: sdk.ClaudeAgentOptions, guard: list[str]) -> None:
        super().__init__("", options)
        self.guard = guard

    def _build_command(self) -> list[str]:
        # The SDK adds this process's variables, so the guard is told which to take out again.
        withheld = inheritable(os.environ).keys() - self._options.env.keys()
        return [*self.guard, "=".join(sorted(withheld)), *super()._build_command()]

    def terminate(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):  # it has ended already
                self._process.terminate()


def inheritable(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in _SET_BY_THE_SDK}


def raw_messages(client: Any) -> AsyncIterator[Json]:
    """Unlike the parsed ones, they have the shape of transcripts and keep each turn's own usage."""
    messages: AsyncIterator[Json] = client._query.receive_messages()
    return messages


async def apply_settings(client: Any, settings: Json) -> None:
    """They lie over the settings file, and replace those that were applied before."""
    await control(client, "apply_flag_settings", settings=settings)


async def control(client: Any, subtype: str, **arguments: object) -> Json:
    """A request for which the SDK has no method."""
    reply: Json = await client._query._send_control_request({"subtype": subtype, **arguments})
    return reply
