"""One step as HTML: an answer, or a line that opens on what came back."""

import json
from html import escape

from opencli_nb.conversation import tools
from opencli_nb.conversation.model import Json, Step
from opencli_nb.durations import elapsed_text
from opencli_nb.render import words
from opencli_nb.render.code import code_html, diff_html, input_html, line_counts_html, output_html
from opencli_nb.render.elements import DrawOptions, badge, button, first_line, fold, image_html
from opencli_nb.render.markdown import markdown_html
from opencli_nb.render.prompts import steered_html
from opencli_nb.text import without_terminal_codes

_ENDINGS = {
    "error": badge("Failed", "oc-bad"),
    "denied": badge("Refused", "oc-warn"),
    "stopped": badge("Stopped"),
}
_ONE_LINE = 80  # characters that fit on a step's line in a narrow notebook
_WORTH_TIMING = 2.0
_TAIL_LINES = 6


def step_key(step: Step) -> str:
    return f"step:{step.id}"


def step_html(step: Step, options: DrawOptions, inner: str = "") -> str:
    """`inner` is the HTML of a subagent's steps, or stands in for text still being written."""
    text = without_terminal_codes(step.text)
    match step.kind:
        case "text":
            return f'<div class="oc-answer oc-prose">{inner or markdown_html(text)}</div>'
        case "thinking" if not step.text.strip():
            return ""
        case "thinking" if step.commentary:
            return f'<div class="oc-commentary oc-prose">{inner or markdown_html(text)}</div>'
        case "thinking":
            return _folded_text("Thinking", step, inner)
        case "summary":
            return _folded_text("Summary of the conversation so far", step, inner)
        case "steer":
            return steered_html(step)
        case "notice":
            kind = "oc-error" if step.status == "error" else "oc-notice"
            return f'<div class="{kind}">{options.clipped(text, escape, step_key(step))}</div>'
    return _tool(step, options, inner)


def _folded_text(label: str, step: Step, inner: str) -> str:
    body = inner or (markdown_html(step.text) if step.text.strip() else "")
    line = f'<span class="oc-label">{label}</span>'
    prose = body and f'<div class="oc-prose">{body}</div>'
    return fold(line, prose, f"oc-step oc-{step.kind} oc-is-{escape(step.status)}")


def _tool(step: Step, options: DrawOptions, inner: str) -> str:
    target = tools.target(step.input, options.folder)
    line = (
        f'<b class="oc-label">{escape(tools.label(step.tool))}</b>'
        f' <span class="oc-target">{first_line(target or _caption(step))}</span> '
    )
    if step.change:
        line += line_counts_html(step.change.added, step.change.removed)
    is_open_plan = step.call.kind == "plan" and step.status == "denied"
    line += badge("Not approved") if is_open_plan else _ENDINGS.get(step.status, "")
    ran_for = (step.duration or 0) - step.waited
    if ran_for >= _WORTH_TIMING and step.status != "denied":
        line += f' <span class="oc-time">{elapsed_text(ran_for)}</span>'
    if step.call.kind == "subagent":
        body = _subagent(step, options, inner)
        opened = options.live
    else:
        body = _input(step, target, options) + inner + _result(step, options)
        opened = step.call.kind == "kernel-run" and bool(step.images)
    html = fold(line, body, f"oc-step oc-is-{escape(step.status)}", opened=opened)
    if options.live and step.status == "running" and step.call.kind == "command":
        html += _tail(step.output)
    if step.request and options.live:
        label = "Review the plan" if step.request.kind == "plan" else "Allow and continue"
        allow = button(label, "Reconsider", request_id=step.request.id)
        html += f'<div class="oc-afterthought">{allow}</div>'
    return html


def _tail(output: str) -> str:
    """The last lines of a running command, as a terminal would show a progress bar."""
    lines = output.rstrip().split("\n")[-_TAIL_LINES:]
    shown = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    return shown and f'<div class="oc-tail">{escape(without_terminal_codes(shown))}</div>'


def _caption(step: Step) -> str:
    """For the line of a call that works on no file or command."""
    match step.input:
        case {"questions": [{"question": str(question)}, *_]}:
            return question
        case {"taskId": number, "status": str(status)}:
            return f"{number}: {status.replace('_', ' ')}"
        case {"edits": list(edits)} if step.call.is_on_cells:
            then = " and a run" if step.call.runs_cells else ""
            return words.counted(len(edits), "edit") + then
        case {"cells": "all", "restart": True} if step.call.is_on_cells:
            return "all, after a restart"
        case {"cells": "all"} if step.call.is_on_cells:
            return "all"
        case {"cells": list(cells)} if step.call.is_on_cells:
            return words.counted(len(cells), "cell")
    return ""


def _input(step: Step, target: str, options: DrawOptions) -> str:
    key = step_key(step)
    if step.change:
        return ""
    call = step.call
    if call.is_bash and call.command:
        return options.clipped(call.command, code_html, key)
    if call.code:
        return options.clipped(call.code, lambda text: code_html(text, "python"), key)
    if call.kind == "cells-edit" and isinstance(edits := step.input.get("edits"), list):
        sources = [str(each.get("source") or "") for each in edits if isinstance(each, dict)]
        return "".join(options.clipped(source, code_html, key) for source in sources if source)
    if call.plan:
        return f'<div class="oc-prose">{options.clipped(call.plan, markdown_html, key)}</div>'
    if step.request and step.request.diff:
        return options.clipped(step.request.diff, diff_html, key)
    is_all_on_the_line = len(step.input) == 1 and 0 < len(target) <= _ONE_LINE
    if not step.input or is_all_on_the_line:
        return ""
    return options.clipped(arguments_text(step.input), input_html, key)


def _result(step: Step, options: DrawOptions) -> str:
    if step.change and step.change.diff:
        return options.clipped(step.change.diff, diff_html, step_key(step))
    text = options.clipped(step.output, output_html, step_key(step)) if step.output else ""
    return text + "".join(image_html(image, "A picture from this step") for image in step.images)


def _subagent(step: Step, options: DrawOptions, inner: str) -> str:
    task = options.clipped(str(step.input.get("prompt", "")), output_html, step_key(step))
    report = _result(step, options)
    line = '<span class="oc-label">{}</span>'
    return (
        fold(line.format("Task"), task, "oc-aside")
        + f'<div class="oc-steps">{inner}</div>'
        + (report and fold(line.format("Result"), report, "oc-aside"))
    )


def arguments_text(arguments: Json) -> str:
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else pretty_json(value)}"
        for name, value in arguments.items()
    )


def pretty_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)
