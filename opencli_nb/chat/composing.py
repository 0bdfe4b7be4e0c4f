"""From what a person typed or a program passed to a message that can be sent."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from opencli_nb.chat.protocol import Owner, Retry, Send
from opencli_nb.chat.setup import Kernel
from opencli_nb.conversation.model import Attachment, Turn
from opencli_nb.conversation.requests import Request
from opencli_nb.conversation.tools import label, target
from opencli_nb.errors import OpencliError
from opencli_nb.text import encodable
from opencli_nb.values.attachments import summarise

LONGEST_PROMPT = 10_000_000  # characters; far more than any model takes


def checked_prompt(prompt: object) -> str:
    if not isinstance(prompt, str) or not prompt.strip():
        raise OpencliError("A prompt must be some text. Send values with `attach=`.")
    if len(prompt) > LONGEST_PROMPT:
        raise OpencliError("That prompt is too long. Save it in the folder and name the file.")
    return encodable(prompt)


def compose(chat: Owner, kernel: Kernel, prompt: str, attach: Mapping[str, object] | None) -> Send:
    """Values are summarised on the calling thread, as they are at this moment."""
    message = Send(checked_prompt(prompt))
    state = chat.state
    if items := {**kernel.mentions(message.prompt, state.folder), **(attach or {})}:
        earlier = attachments_in_context(list(chat.conversation.turns))
        message.attachments = summarise(items, earlier=earlier, digests=state.record is not None)
    return message


def compose_retry(chat: Owner, kernel: Kernel, retry: Retry) -> Retry:
    """What a new prompt mentions goes whole, as the turns that had it may be taken back."""
    if retry.prompt is None:
        return retry
    prompt = checked_prompt(retry.prompt)
    mentioned = kernel.mentions(prompt, chat.state.folder)
    return replace(
        retry, prompt=prompt, attachments=summarise(mentioned, earlier=[], digests=False)
    )


def reworded(message: Send, prompt: str, mentioned: list[Attachment]) -> Send:
    """It keeps what was attached, less what only the old prompt mentioned."""
    new_names = {item.name for item in mentioned}

    def stays(item: Attachment) -> bool:
        mention = f"@{item.name}"
        is_dropped = mention in message.prompt and mention not in prompt
        return item.name not in new_names and not is_dropped

    attachments = [*filter(stays, message.attachments), *mentioned]
    return replace(message, prompt=checked_prompt(prompt), attachments=attachments, allowed=[])


def continuation(request: Request, folder: Path) -> str:
    """The prompt that has the agent repeat a refused step."""
    if request.kind == "plan":
        return "I approve your plan. Carry it out."
    what = f"{label(request.tool)} {target(request.input, str(folder))[:200]}".strip()
    # The agent wrote `what`, so it must not reach for files with an `@`.
    prompt = f"I now allow the refused step ({what}). Repeat it exactly, and continue."
    return encodable(prompt.replace("@", "(at)"))


def attachments_in_context(turns: list[Turn]) -> list[Attachment]:
    """Those that the agent has received and that no summary has replaced since."""
    found: list[Attachment] = []
    in_doubt: set[str] = set()  # sent with a turn that was cut short, so perhaps received
    for turn in reversed(turns):
        if not turn.finished:
            return []  # it may yet replace them, or lead to a summary
        if any(step.kind == "summary" for step in turn.steps):
            break
        if turn.status == "done":
            found[:0] = [item for item in turn.all_attachments if item.name not in in_doubt]
        else:
            in_doubt |= {item.name for item in turn.all_attachments if not item.unchanged}
    return found
