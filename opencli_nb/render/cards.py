"""The card that puts a request to a person. It shows all that would be approved."""

import re
from html import escape

from opencli_nb.conversation import requests, tools
from opencli_nb.conversation.diffs import count
from opencli_nb.conversation.model import Json, Mode
from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Request, RequestKind
from opencli_nb.render import words
from opencli_nb.render.cell_diffs import cell_diff_html
from opencli_nb.render.code import code_html, diff_html, input_html, line_counts_html
from opencli_nb.render.elements import DrawOptions, badge, button, fold
from opencli_nb.render.markdown import markdown_html
from opencli_nb.render.steps import arguments_text
from opencli_nb.text import encodable, name_some

DIFF_LIMIT = 300_000  # characters

_TITLES: dict[RequestKind, str] = {
    "command": "Run this command?",
    "edit": "Change this file?",
    "read": "Read outside the folder?",
    "write-outside": "Write outside the chat’s own files?",
    "unsandboxed": "Run this outside the sandbox?",
    "network": "Let a command reach the network?",
    "kernel-look": "Look at your kernel?",
    "kernel-run": "Run this in your kernel?",
    "question": "Claude has a question",
    "plan": "Go ahead with this plan?",
    "go-live": "This turn differs from its recording. Run it live?",
    "tool": "Use this tool?",
}
_WARNINGS: dict[RequestKind, str] = {
    "write-outside": "It is beyond the folder, or sets up programs. Revert may not cover it.",
    "unsandboxed": "It can change any file that you can, and reach the network.",
    "network": "The command can send this host anything that it can read.",
    "kernel-run": "No sandbox applies. It can change your variables and any file that you can.",
}
_ALLOW: dict[RequestKind, str] = {
    "unsandboxed": "Run outside the sandbox",
    "network": "Allow this host",
    "kernel-look": "Allow for this chat",
    "question": "Answer",
    "plan": "Approve plan",
    "go-live": "Run live",
}
_CELLS_RUN_FREELY = "They run as you, outside the sandbox."
_RESTARTS = "The restart loses the kernel’s variables."
_NO_GPU = "The sandbox has no GPU. If this command needs yours, run it outside the sandbox."
_PROGRAMS_ARE_OFF = "This folder has programs of its own. They are off."
_IF_TRUSTED = "If you trust it, these run without asking and outside the sandbox:"
_APPROVE_INTO: dict[Mode, str] = {
    "ask": "Approve, ask before edits",
    "edit": "Approve, edit freely",
    "sandbox": "Approve, run in the sandbox",
    "unattended": "Approve, run unattended",
    "allow-all": "Approve, allow all",
}
_DENY: dict[RequestKind, str] = {
    "question": "Skip",
    "plan": "Keep planning",
    "go-live": "Don’t run",
}
# Controls, and characters that reorder or hide text, could disguise what is being approved.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]"
)
_FEW_LINES = 12  # more may not fit in the card without scrolling


def card_html(request: Request, folder: str, *, refused: bool = False) -> str:
    """`refused`: the step was refused earlier, and the person is thinking again."""
    kind = request.kind
    tone = "oc-caution" if kind in _WARNINGS or request.unrestorable else ""
    if kind in LEAVES_SANDBOX:
        tone = "oc-danger"
    asker = badge("Subagent") if request.agent_id else ""
    warning = f'<p class="oc-warning">{_WARNINGS[kind]}</p>' if kind in _WARNINGS else ""
    if request.call.runs_cells and kind == "kernel-run":
        warning = f'<p class="oc-warning">{_CELLS_RUN_FREELY}</p>'
    if request.unrestorable:
        warning += f'<p class="oc-warning">{_no_way_back(request.unrestorable)}</p>'
    if request.gpu_outside and not refused:
        warning += f'<p class="oc-purpose">{_NO_GPU}</p>'
    if request.call.runs_cells and request.input.get("restart"):
        warning += f'<p class="oc-warning">{_RESTARTS}</p>'
    title = _title(request)
    return encodable(
        f'<form class="oc-card {tone}" role="group" aria-label="{title}" '
        f'data-kind="{kind}" data-request="{escape(request.id)}">'
        f'<div class="oc-card-title"><b>{title}</b>{asker}</div>{warning}'
        f'<div class="oc-card-body">{_body(request, folder)}</div>'
        f'<div class="oc-choices">{_choices(request, refused)}</div></form>'
    )


def _title(request: Request) -> str:
    call = request.call
    if call.kind == "cells-run":
        return "Restart the kernel and run cells?" if call.input.get("restart") else "Run cells?"
    if call.kind == "cells-edit" and request.kind != "write-outside":
        return "Change and run cells?" if call.runs_cells else "Change cells?"
    return _TITLES[request.kind]


def needs_card(request: Request, folder: str) -> bool:
    """Whether a refused step's own line says too little to allow it on."""
    target = tools.target(request.input, folder)
    plain = len(target) <= 60 and target.isprintable()
    is_on_cells = bool(request.cells)
    return (
        is_on_cells or not plain or request.kind not in ("command", "edit", "read", "kernel-look")
    )


def banners_html(notes: list[str], untrusted: list[str]) -> str:
    """A chat's notes, and the offer to trust the programs of its folder."""
    html = "".join(f'<div class="oc-banner">{escape(note)}</div>' for note in notes)
    if untrusted:
        line = f'<span class="oc-label">{_PROGRAMS_ARE_OFF}</span>'
        programs = input_html("\n".join(untrusted))
        trust = button("Trust this folder", "TrustFolder", "plain")
        html += fold(line, _IF_TRUSTED + programs + trust, "oc-banner oc-trust")
    return encodable(html)


def _no_way_back(paths: list[str]) -> str:
    names = escape(_visible(name_some(paths)))
    them = "it" if len(paths) == 1 else "them"
    return (
        f"No copy is kept of <b>{names}</b>. "
        f"If this changes or deletes {them}, Revert cannot bring {them} back."
    )


def _body(request: Request, folder: str) -> str:
    arguments = request.input
    if request.call.kind in ("cells-edit", "cells-run"):
        return _cells(request, folder)
    match request.kind:
        case "command" | "unsandboxed":
            purpose = _visible(str(arguments.get("description", "")))
            said = purpose and f'<p class="oc-purpose">{escape(purpose)}</p>'
            return _program(request.call.command, "bash") + said
        case "kernel-run":
            return _program(request.call.code, "python")
        case "edit" | "write-outside" if request.diff:
            path = _visible(tools.target(arguments, folder))
            counts = line_counts_html(*count(request.diff.split("\n")))
            diff = _visible(request.diff.replace("\r\n", "\n"))
            return (
                f'<p class="oc-subject">{escape(path)}{counts}</p>'
                f"{DrawOptions(limit=DIFF_LIMIT).clipped(diff, diff_html)}"
            )
        case "network":
            return f'<p class="oc-subject">{escape(_visible(str(arguments.get("host", ""))))}</p>'
        case "kernel-look":
            return "<p>Claude could list and inspect variables, and read the cells you ran.</p>"
        case "plan":
            plan = request.call.plan or "Claude wrote no plan beyond what it said above."
            return f'<div class="oc-prose">{markdown_html(plan)}</div>'
        case "go-live":
            found = "".join(
                f"<li>{escape(_visible(line))}</li>" for line in arguments["differences"]
            )
            follows = f'<p class="oc-purpose">{escape(request.reason)}</p>'
            return f'<div class="oc-prose"><ul>{found}</ul></div>{follows}'
        case "question":
            return "".join(map(_question, arguments.get("questions", ())))
    name = f'<p class="oc-subject">{escape(tools.label(request.tool))}</p>'
    return name + (_visible(input_html(arguments_text(arguments))) if arguments else "")


def _cells(request: Request, folder: str) -> str:
    """The list scrolls, so that the choices stay in view. The line above says how long it is."""
    name = escape(_visible(tools.target(request.input, folder)))
    size = badge(words.counted(len(request.cells), "cell"))
    html = ""
    room = DIFF_LIMIT
    for number, cell in enumerate(request.cells):
        if room <= 0:
            rest = words.counted(len(request.cells) - number, "more cell")
            html += f'<div class="oc-cut">{rest}</div>'
            break
        text = _visible(cell.diff or cell.source)
        draw = cell_diff_html if cell.diff else code_html
        counts = line_counts_html(*count(cell.diff.split("\n")))
        html += f'<div class="oc-cell-heading">{escape(cell.heading)}{counts}</div>'
        html += DrawOptions(limit=room).clipped(text, draw) if text else ""
        room -= len(text)
    listed = html and f'<div class="oc-cell-list" tabindex="0">{html}</div>'
    return f'<p class="oc-subject">{name} {size}</p>{listed}'


def _program(code: str, language: str) -> str:
    lines = code.count("\n") + 1
    long = lines > _FEW_LINES or len(code) > 100 * _FEW_LINES
    size = f"{words.counted(lines, 'line')}, {words.counted(len(code), 'character')}"
    note = f'<div class="oc-cut">{size}. Scroll to read it all.</div>' if long else ""
    return code_html(_visible(code), language) + note


def _question(question: Json) -> str:
    text = escape(str(question.get("question", "")))
    kind = "checkbox" if question.get("multiSelect") else "radio"
    options = ""
    for option in question.get("options", ()):
        label = escape(str(option.get("label", "")))
        options += (
            f'<label><input type="{kind}" name="{text}" value="{label}"><span><b>{label}</b> '
            f"{escape(str(option.get('description', '')))}</span></label>"
        )
    return (
        f'<fieldset data-question="{text}"><legend>{text}</legend>{options}'
        '<input class="oc-input" placeholder="Something else…" aria-label="Your own answer">'
        "</fieldset>"
    )


def _choices(request: Request, refused: bool) -> str:
    def choice(label: str, style: str, decision: Decision, tip: str = "") -> str:
        return button(label, "Answer", style, tip, request_id=request.id, decision=decision)

    kind = request.kind
    outside = kind in LEAVES_SANDBOX  # the card of such a request says so plainly
    style = "risky" if outside else "primary"
    html = choice(_ALLOW.get(kind, "Allow once"), style, Allow(outside=outside))
    if request.modes:
        html = ""
        for mode in request.modes:
            tip = f"Go on in {mode} mode"
            html += choice(_APPROVE_INTO[mode], "plain" if html else style, Allow(mode=mode), tip)
    if request.grants and kind != "kernel-look":
        label = f"Allow for this chat: {_visible(' and '.join(map(str, request.grants)))}"
        html += choice(label, "plain", Allow(outside=outside, remember=True))
    if request.sandboxed and not refused:
        tip = _WARNINGS["unsandboxed"]
        html += choice(_ALLOW["unsandboxed"], "risky", Allow(unsandboxed=True), tip)
    deny = "Cancel" if refused else _DENY.get(kind, "Deny")
    html += f'<span class="oc-refusal">{choice(deny, "plain", requests.Deny())}'
    if not refused and kind == "plan":
        html += (
            '<input class="oc-input oc-reason" aria-label="Comment on the plan" '
            'placeholder="What should change?">'
        )
    elif not refused and kind not in ("question", "go-live"):
        html += (
            '<input class="oc-input oc-reason" aria-label="Reason for refusing" '
            'placeholder="Reason (optional)">'
        )
    return f"{html}</span>"


def _visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)
