"""Putting a request to a person with `input()`."""

from __future__ import annotations

import json

from opencli_nb.conversation.requests import LEAVES_SANDBOX, Allow, Decision, Deny, Request
from opencli_nb.conversation.tools import label, target
from opencli_nb.text import name_some

_WARNINGS = {
    "unsandboxed": "This runs OUTSIDE the sandbox.",
    "network": "This reaches the NETWORK from the sandbox.",
    "write-outside": "This writes OUTSIDE the chat's own files.",
    "kernel-run": "This runs in your kernel, OUTSIDE every sandbox.",
}


def ask_in_terminal(request: Request) -> Decision:
    try:
        return _questions(request) if request.kind == "question" else _approval(request)
    except EOFError:
        return Deny()


def _approval(request: Request) -> Decision:
    whole = request.kind in ("tool", "plan")
    shown = request.input.get("plan") or json.dumps(request.input, indent=1, ensure_ascii=False)
    _say(f"\n{label(request.tool)}: {shown if whole else target(request.input)}")
    for line in filter(None, [request.diff, _WARNINGS.get(request.kind)]):
        _say(line)
    if request.unrestorable:
        _say(f"No copy is kept of {name_some(request.unrestorable)}: a revert cannot restore that.")
    scope = ", ".join(map(str, request.grants))
    always = f", [a]lways allow {scope}" if scope else ""
    outside = ", run [o]utside the sandbox" if request.sandboxed else ""
    if request.gpu_outside:
        _say("The sandbox has no GPU.")
    reply = input(
        _inert(f"Allow? [y]es{always}{outside}, [n]o, or type a reason to refuse: ")
    ).strip()
    if reply.lower() in ("y", "yes"):
        return Allow(outside=request.kind in LEAVES_SANDBOX)
    if scope and reply.lower() in ("a", "always"):
        return Allow(remember=True)
    if outside and reply.lower() in ("o", "outside"):
        return Allow(unsandboxed=True)
    return Deny("" if reply.lower() in ("n", "no") else reply)


def _questions(request: Request) -> Decision:
    answers = {}
    for question in request.input["questions"]:
        options = {str(n): option["label"] for n, option in enumerate(question["options"], 1)}
        _say("\n".join([question["question"], *(f"  {n}. {text}" for n, text in options.items())]))
        reply = input("Numbers, or your own answer: ").strip()
        picked = reply.replace(",", " ").split()
        numbered = picked and all(number in options for number in picked)
        answers[question["question"]] = ", ".join(options[n] for n in picked) if numbered else reply
    return Allow(answers=answers)


def _say(text: str) -> None:
    print(_inert(text))


def _inert(text: str) -> str:
    """An escape sequence could redraw the command that is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
