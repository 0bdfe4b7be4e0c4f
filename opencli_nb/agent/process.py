"""One running `claude`, through the SDK, which is slow to import."""

from __future__ import annotations

import asyncio
import importlib.util
import json
import logging
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import claude_agent_sdk as sdk
import msgspec

from opencli_nb.agent.approvals import Gate, outside_the_sandbox
from opencli_nb.agent.caches import litter_list
from opencli_nb.agent.claude_settings import asks_about_tool, merged
from opencli_nb.agent.confinement import Confiner
from opencli_nb.agent.failures import process_failure
from opencli_nb.agent.instructions import SubfolderInstructions
from opencli_nb.agent.launch import Launch, write_protection
from opencli_nb.agent.modes import path_of
from opencli_nb.agent.python_tools import PythonTool, ToolResult
from opencli_nb.agent.scratch import FOR_COMMANDS, make_scratch, shell_environment
from opencli_nb.agent.sdk_internals import (
    GuardedTransport,
    apply_settings,
    control,
    inheritable,
    raw_messages,
)
from opencli_nb.agent.shims import Shims
from opencli_nb.conversation.details import AgentDetails, Connector, ContextUse, InUse
from opencli_nb.conversation.model import Json
from opencli_nb.conversation.requests import Deny
from opencli_nb.conversation.tools import ToolCall
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing

LARGEST_MESSAGE = 256 * 2**20
_GUARD = Path(__file__).with_name("platform.py")
_OWNERS = ("user", "project")
# A chat keeps its folder, and a schedule would be lost without a word when the idle process ends.
_NOT_OFFERED = "EnterWorktree ExitWorktree CronCreate CronDelete CronList ScheduleWakeup".split()
_NOT_OFFERED += ["RemoteTrigger"]  # it schedules agents in the cloud, where no mode holds
_NOT_IN_USE = ("free space", "autocompact buffer", "compact buffer")
_HOOK_SECONDS = 3600  # the first snapshot of a large folder holds up the first tool

# Else Python prints what the SDK logs under whichever cell is running. The turn reports it.
logging.getLogger(sdk.__name__).addHandler(logging.NullHandler())


class Process:
    def __init__(
        self,
        launch: Launch,
        gate: Gate,
        claude: Path,
        *,
        resume: str | None,
        fork: bool,
        spent: float,
        between_steps: Callable[[], Awaitable[None]],
    ) -> None:
        self.launch = launch
        self.info: Json = {}
        self._gate = gate
        self._between_steps = between_steps
        self._was_told_to_plan = False
        self._questions: set[asyncio.Task[Json]] = set()
        self._has_ended = False
        self._tool_runs: set[asyncio.Future[ToolResult]] = set()
        self._stderr: deque[str] = deque(maxlen=8)
        self._scratch = make_scratch()
        self._subfolders = SubfolderInstructions(launch.folder)
        scratch = Path(self._scratch.name)
        inherited = launch.creator.variables
        self._shims = Shims(scratch / FOR_COMMANDS / "bin", launch.python, inherited)
        self._learn(scratch=scratch, variables=inherited | launch.variables)
        self._update_shims()
        budget = launch.limits.budget_usd
        options = replace(
            self._options(scratch),
            cli_path=claude,
            resume=resume,
            fork_session=fork,
            max_budget_usd=None if budget is None else budget - spent,
        )
        self._transport = GuardedTransport(
            replace(options, permission_prompt_tool_name="stdio"), _guard(scratch, launch.folder)
        )
        self.client = sdk.ClaudeSDKClient(options, self._transport)
        self._confiner = Confiner(launch.folder, partial(apply_settings, self.client))

    async def start(self) -> None:
        try:
            await self.client.connect()
        except Exception as error:
            self._scratch.cleanup()
            raise OpencliError(process_failure(error, self._stderr, started=False)) from error
        self.info = await self.client.get_server_info() or {}
        self._learn(confined=bool(self.info.get("sandbox_enabled")), tight=self.launch.tight)
        await self._confiner.before_message(self._gate.policy)

    async def send(self, message_id: str, content: list[Json], *, verbatim: bool) -> None:
        async def message() -> AsyncIterator[Json]:
            body = {"role": "user", "content": content}
            plain = {"client_composed": True} if verbatim else {}
            yield {"type": "user", "uuid": message_id, "message": body, **plain}

        await self._confiner.before_message(self._gate.policy)
        await self._follow_plan_mode()
        with swallowing(sdk.CLIConnectionError):  # `read` reports the death, with its reason
            await self.client.query(message())

    async def read(self, handle: Callable[[Json], None]) -> str:
        """Hand over each message until the process ends; then say why it did."""
        failure = None
        try:
            async for message in raw_messages(self.client):
                await self._note(message)
                handle(_storable(message))
        except Exception as error:
            failure = error
        await self._confiner.clear_up(ended=True)
        return process_failure(failure, self._stderr, started=True)

    async def details(self, *, context: bool) -> AgentDetails:
        """Counting its `context` takes a moment."""
        details = AgentDetails(has_subscription="subscriptionType" in self.info.get("account", {}))
        with swallowing(Exception):  # it may end at any moment; the next turn would say why
            status = await self.client.get_mcp_status()
            details.connectors = msgspec.convert(status["mcpServers"], list[Connector])
            if context:
                usage = await self.client.get_context_usage()
                details.model = usage["model"]
                details.context = _context_use(dict(usage))
        return details

    async def in_use(self) -> InUse | None:
        """Unlike `details`, this asks nothing of the API."""
        launch = self.launch
        with swallowing(Exception):  # it may end at any moment
            applied = (await self._ask("get_settings"))["applied"]
            context = await self._ask("get_context_usage", detail="summary")
            return InUse(
                asked_model=launch.model,
                asked_effort=launch.effort,
                model=applied["model"],
                effort=str(applied.get("effort") or ""),
                room=context["maxTokens"],
            )
        return None

    async def output_of(self, task_id: str) -> str | None:
        """The end of what a running command has printed, if Claude Code tells."""
        with swallowing(Exception):
            return str((await self._ask("get_task_output", task_id=task_id))["output"])
        return None

    async def interrupt(self) -> None:
        try:
            await self.client.interrupt()
        finally:
            self._cancel_tools()

    async def end(self) -> None:
        self._has_ended = True
        for question in self._questions:
            question.cancel()
        self._cancel_tools()
        self._transport.terminate()
        await self.client.disconnect()
        self._scratch.cleanup()
        await self._confiner.clear_up(ended=True)

    async def _note(self, message: Json) -> None:
        match message:
            case {"subtype": "init", "memory_paths": {"auto": str(folder)}}:
                self._learn(memory=Path(folder).resolve())
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._confiner.after_command(block.get("tool_use_id", ""))
            case {"subtype": "compact_boundary"} | {"type": "conversation_reset"}:
                self._subfolders.forget()
            case {"type": "result"}:
                await self._confiner.clear_up()

    async def _ask(self, subtype: str, **arguments: object) -> Json:
        """The SDK would wait a minute for the reply of a process that has ended."""
        if not self._has_ended:
            question = asyncio.create_task(control(self.client, subtype, **arguments))
            self._questions.add(question)
            question.add_done_callback(self._questions.discard)
            await asyncio.wait([question])
            if not question.cancelled():
                return question.result()
        raise OpencliError("Claude Code has ended.")

    async def _follow_plan_mode(self) -> None:
        """Claude Code's own plan mode tells the model how to plan. Our policy holds it to that."""
        plans = self._gate.policy.mode == "plan"
        if plans != self._was_told_to_plan:
            with swallowing(Exception):  # `read` reports a death
                await self.client.set_permission_mode("plan" if plans else "default")
                self._was_told_to_plan = plans

    def _learn(self, **facts: Any) -> None:
        self._gate.process = replace(self._gate.process, **facts)

    def _update_shims(self) -> None:
        self._learn(foreign_programs=self._shims.update())

    def _cancel_tools(self) -> None:
        for run in self._tool_runs:
            run.cancel()

    def _options(self, scratch: Path) -> sdk.ClaudeAgentOptions:
        launch = self.launch
        specialist = launch.limits.specialist
        # Files, as a command line is short and everyone on the machine can read it.
        settings = scratch / "settings.json"
        prompt = scratch / "prompt"
        protected = merged(launch.settings, write_protection(self._gate.policy))
        settings.write_text(json.dumps(protected), encoding="utf-8")
        prompt.write_text(launch.prompt, encoding="utf-8", errors="replace")
        flags: dict[str, str | None] = {"system-prompt-snapshot": "off"}
        flags["system-prompt-file" if specialist else "append-system-prompt-file"] = str(prompt)
        if launch.connectors:
            servers = scratch / "mcp"
            servers.write_text(json.dumps({"mcpServers": launch.connectors}), encoding="utf-8")
            flags["mcp-config"] = str(servers)
        if specialist and launch.limits.connectors:  # their prompts would be commands
            flags["disable-slash-commands"] = None
        after = [sdk.HookMatcher(hooks=[self._after], timeout=_HOOK_SECONDS)]
        before = [sdk.HookMatcher(hooks=[self._before], timeout=_HOOK_SECONDS, on_failure="block")]
        hooks: dict[Any, list[sdk.HookMatcher]] = {
            "PreToolUse": before,
            "PostToolUse": after,
            "PostToolUseFailure": after,
            "PostToolBatch": [sdk.HookMatcher(hooks=[self._after_all])],
        }
        return sdk.ClaudeAgentOptions(
            cwd=launch.folder,
            model=launch.model,
            effort=launch.effort,
            system_prompt={"type": "preset", "preset": "claude_code"},
            settings=str(settings),
            setting_sources=cast(Any, list(launch.sources)),
            permission_mode="default",
            can_use_tool=self._can_use_tool,
            hooks=hooks,
            tools=[] if specialist else None,
            disallowed_tools=[*_NOT_OFFERED, *(specialist.hidden_tools if specialist else ())],
            mcp_servers={name: self._server(name) for name, some in launch.tools.items() if some},
            strict_mcp_config=not launch.limits.connectors,
            output_format=launch.schema and {"type": "json_schema", "schema": launch.schema},
            plugins=[
                _as_plugin(*pair, scratch / FOR_COMMANDS)
                for pair in zip(_OWNERS, launch.extensions, strict=False)
            ],
            include_partial_messages=True,
            forward_subagent_text=True,
            max_buffer_size=LARGEST_MESSAGE,
            env=self._variables(scratch),
            extra_args=flags,
            stderr=self._stderr.append,
        )

    def _variables(self, scratch: Path) -> dict[str, str]:
        """All that `claude` gets."""
        launch = self.launch
        inherited = inheritable(launch.creator.variables)
        shell = shell_environment(scratch / FOR_COMMANDS, launch.folder, self._shims, inherited)
        return {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1"} | inherited | launch.environment | shell

    def _server(self, server: str) -> sdk.McpSdkServerConfig:
        def serve(index: int) -> sdk.SdkMcpTool[Any]:
            async def run(arguments: Json) -> Json:
                # Looked up now, as a rerun cell may have redefined the function.
                result = await self._run_tool(self.launch.tools[server][index], arguments)
                content: list[Json] = [{"type": "text", "text": result.text}]
                for image in result.images:
                    content += [{"type": "image", "data": image.data, "mimeType": image.media_type}]
                return {"content": content, "is_error": result.is_error}

            tool = self.launch.tools[server][index]
            return sdk.SdkMcpTool(tool.name, tool.description, tool.input_schema, run)

        served = [serve(index) for index in range(len(self.launch.tools[server]))]
        config = sdk.create_sdk_mcp_server(server, tools=served)
        # Else they hide behind a tool search.
        return cast(sdk.McpSdkServerConfig, {**config, "alwaysLoad": True})

    async def _run_tool(self, tool: PythonTool, arguments: Json) -> ToolResult:
        run = asyncio.ensure_future(tool.run(arguments))
        self._tool_runs.add(run)
        try:
            await asyncio.wait([run])
            return ToolResult("Stopped.", is_error=True) if run.cancelled() else run.result()
        finally:
            run.cancel()
            self._tool_runs.remove(run)

    async def _before(self, call: Any, *_: object) -> Any:
        kind = ToolCall(call["tool_name"], call["tool_input"]).kind
        if kind == "command":
            self._update_shims()
        policy = self._gate.policy  # the one that judges it; the mode may change while we wait
        answer = await self._gate.before_tool(_storable(call))
        decision = answer.get("hookSpecificOutput", {}).get("permissionDecision")
        if kind == "command" and decision not in ("deny", "ask"):
            cwd = Path(call.get("cwd") or self.launch.folder)
            await self._confiner.before_command(call["tool_use_id"], policy, cwd)
        elif kind == "skill":  # it can bring commands of its own
            await self._confiner.before_message(self._gate.policy)
        return answer

    async def _after(self, call: Any, *_: object) -> Any:
        await self._gate.watcher.after_tool(call["tool_use_id"])
        has_read = call["hook_event_name"] == "PostToolUse" and call["tool_name"] == "Read"
        if not has_read or not self.launch.brings_instructions:
            return {}
        file = path_of(ToolCall(call["tool_name"], call["tool_input"]), Path(call["cwd"]))
        text = await asyncio.to_thread(self._subfolders.new_for, file, call.get("agent_id"))
        context = {"hookEventName": "PostToolUse", "additionalContext": text}
        return {"hookSpecificOutput": context} if text else {}

    async def _after_all(self, call: Any, *_: object) -> Any:
        """The tools of one response have ended, and the model is about to be asked again."""
        if not call.get("agent_id"):
            await self._follow_plan_mode()
            await self._between_steps()
        return {}

    async def _can_use_tool(
        self, tool: str, arguments: Json, context: sdk.ToolPermissionContext
    ) -> sdk.PermissionResult:
        call = context.tool_use_id or ""
        self._confiner.after_command(call)  # it does not start while a person thinks
        facts = vars(context) | {"is_routine": await self._is_routine(tool, context)}
        decision = await self._gate.decide(tool, _storable(arguments), facts)
        if isinstance(decision, Deny):
            return sdk.PermissionResultDeny(message=decision.reason)
        kind = ToolCall(tool, arguments).kind
        if kind == "plan":
            self._was_told_to_plan = False  # approval ends its plan mode
        if kind == "command":
            await self._confiner.before_command(call, self._gate.policy, self._gate.cwd)
        if decision.unsandboxed:
            arguments = outside_the_sandbox(arguments)
        answers = {"answers": decision.answers} if decision.answers else {}
        return sdk.PermissionResultAllow(updated_input=arguments | answers)

    async def _is_routine(self, tool: str, context: sdk.ToolPermissionContext) -> bool:
        """Whether only its plan mode has `claude` ask about a call."""
        if self._gate.policy.mode != "plan":
            return False
        if not tool.startswith("mcp__"):
            # It suggests a rule only where no `ask` rule or safety check of its own is in the way.
            return any(update.type == "addRules" for update in context.suggestions)
        with swallowing(Exception):  # then a person is asked
            # Only it knows the managed settings, which may come from a server or a device profile.
            settings = await self._ask("get_settings")
            return not asks_about_tool(tool, settings["effective"])
        return False


def _guard(scratch: Path, folder: Path) -> list[str]:
    """It gets the creator's variables, so it heeds none of them and is told where psutil is."""
    psutil = importlib.util.find_spec("psutil")
    assert psutil and psutil.origin
    packages = Path(psutil.origin).parents[1]
    arguments = [packages, os.getpid(), scratch, litter_list(folder)]
    return [sys.executable, "-I", "-S", str(_GUARD), *map(str, arguments)]


def _context_use(usage: Json) -> ContextUse | None:
    if not usage.get("maxTokens"):
        return None
    parts = {}
    for category in usage.get("categories", ()):
        in_use = not category.get("isDeferred") and category["name"].lower() not in _NOT_IN_USE
        if in_use and category["tokens"]:
            parts[category["name"]] = int(category["tokens"])
    return ContextUse(usage["totalTokens"], usage["maxTokens"], parts)


def _as_plugin(name: str, source: Path, scratch: Path) -> sdk.SdkPluginConfig:
    """Offer a `.claude` folder's skills without loading its settings."""
    (plugin := scratch / name).mkdir()
    for kind in ("skills", "commands", "agents"):
        if (source / kind).is_dir():
            (plugin / kind).symlink_to(source / kind)
    return {"type": "local", "path": str(plugin)}


def _storable(message: Json) -> Json:
    """JavaScript can cut a character in half, and half a character cannot be saved or shown."""
    try:
        msgspec.json.encode(message)
    except UnicodeEncodeError:
        return cast(
            Json, json.loads(json.dumps(message, ensure_ascii=False).encode(errors="replace"))
        )
    return message
