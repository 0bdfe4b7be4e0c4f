"""What is said in a turn about its recording. It is no part of the conversation."""

from opencli_nb.conversation.model import Step, StepStatus, Turn

MASKED_ANSWER = "Part of this answer was masked when it was recorded, so it is not the real one."
_PREFIX = "recording-"  # starts the id of such a step


def notify(turn: Turn, text: str, *, falls_short: bool = False) -> None:
    step_id = f"{_PREFIX}{turn.id}-{len(turn.steps)}"
    status: StepStatus = "error" if falls_short else "done"
    turn.steps.append(Step(id=step_id, kind="notice", text=text, status=status))


def is_notice(step: Step) -> bool:
    return step.id.startswith(_PREFIX)


def shortfalls(turn: Turn) -> str:
    """How the recording fails this turn; empty if it does not."""
    return " ".join(step.text for step in turn.steps if is_notice(step) and step.status == "error")
