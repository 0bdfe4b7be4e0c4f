"""The content blocks that the live stream and transcripts carry: as steps, and of attachments."""

import html
from typing import Any

from opencli_nb.conversation.diffs import change_from_input, change_from_result
from opencli_nb.conversation.model import Attachment, Image, Json, Step, Todo


def step_from_block(block: Json, step_id: str, thinking_display: str | None = None) -> Step | None:
    """The step for one block of a model's response; None for kinds that show nothing.

    `thinking_display` is how Claude Code asked for thinking. With "updates" the reasoning is
    hidden, and a thinking block that has words holds commentary for the user.
    """
    match block.get("type"):
        case "text":
            return Step(id=step_id, kind="text", text=block.get("text") or "")
        case "thinking":
            return Step(
                id=step_id,
                kind="thinking",
                text=block.get("thinking") or "",
                commentary=thinking_display == "updates",
            )
        case "tool_use":
            return Step(
                id=block.get("id") or step_id,
                kind="tool",
                status="running",
                tool=block.get("name") or "",
                input=block.get("input") or {},
            )
    return None


def finish_step(step: Step, content: Any, *, is_error: bool, details: Any, folder: str) -> None:
    """Put a tool's result on its step. `details` is Claude Code's structured result."""
    step.output, step.images = read_content(content)
    if step.status != "denied":
        step.status = "error" if is_error else "done"
    if step.status == "done" and step.call.kind == "edit":
        reported = change_from_result(details, folder) if isinstance(details, dict) else None
        step.change = reported or change_from_input(step.call, step.output, folder)
        if step.change:
            step.change.tool_use_id = step.id
            step.change.agent_id = step.agent_id


def read_content(content: Any) -> tuple[str, list[Image]]:
    """The text and the pictures of a message or a tool result."""
    if not isinstance(content, list):
        return (content if isinstance(content, str) else ""), []
    texts = []
    images = []
    for block in content:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
                images.append(Image(kind, data))
    if images:  # Claude Code adds where it saved each one
        texts = [text for text in texts if not text.startswith("[Image: source: ")]
    return "\n".join(texts), images


def todos_after(todos: list[Todo], tool: str, arguments: Json, details: Any) -> list[Todo] | None:
    """The list after a tool call that succeeded; None if the call left it alone."""
    match tool, arguments, details:
        case "TodoWrite", {"todos": list(items)}, _:
            return [
                Todo(text=str(item.get("content", "")), status=str(item.get("status", "pending")))
                for item in items
                if isinstance(item, dict)
            ]
        case "TaskCreate", {"subject": str(subject)}, {"task": {"id": task_id}}:
            return [*todos, Todo(text=subject, id=str(task_id))]
        case "TaskUpdate", {"taskId": task_id, "status": "deleted"}, _:
            return [todo for todo in todos if todo.id != str(task_id)]
        case "TaskUpdate", {"taskId": task_id}, _:
            return [_updated(t, arguments) if t.id == str(task_id) else t for t in todos]
    return None


def _updated(todo: Todo, arguments: Json) -> Todo:
    text = arguments.get("subject") or todo.text
    status = arguments.get("status") or todo.status
    return Todo(text=str(text), status=str(status), id=todo.id)


_UNCHANGED = "Not repeated: it is as last attached under this name."
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def content_blocks(attachments: list[Attachment]) -> list[Json]:
    blocks: list[Json] = []
    for item in attachments:
        body = _UNCHANGED if item.unchanged else item.text
        if item.image and not body:
            body = "The picture follows."
        tag = f'<attachment name="{html.escape(item.name)}" kind="{html.escape(item.kind)}">'
        blocks.append(text_block(f"{tag}\n{body}\n</attachment>"))
        if item.image:
            blocks += picture_blocks([item.image])
    return blocks


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def picture_blocks(images: list[Image]) -> list[Json]:
    """Those in a format that the API takes."""
    sources = ({"media_type": image.media_type, "data": image.data} for image in images)
    return [
        {"type": "image", "source": {"type": "base64", **source}}
        for source in sources
        if source["media_type"] in _PICTURES
    ]
