"""Changes that a subagent made after the turn that started it was over."""

from collections.abc import Sequence

from opencli_nb.conversation.model import Turn


def give_to_their_turns(turn: Turn, turns: Sequence[Turn]) -> list[Turn]:
    """Move them there from `turn`, which found them. Returns the turns that have gained any.

    Each turn is reverted by itself, so a file that a later one has changed too stays, in doubt.
    """
    calls = {change.tool_use_id for change in turn.changes} - {step.id for step in turn.steps}
    gained: list[Turn] = []
    for place, earlier in enumerate(turns if calls - {None} else ()):
        agents = {step.id: step.agent_id for step in earlier.steps if step.id in calls}
        theirs = [c for c in turn.changes if c.tool_use_id in agents and not c.uncertain]
        if not theirs:
            continue
        later = (change for other in turns[place + 1 :] for change in other.changes)
        shared = {path for c in later if c.tool_use_id not in agents for path in c.paths}
        for change in theirs:
            change.agent_id = agents[change.tool_use_id or ""]
            if not shared.isdisjoint(change.paths):
                change.uncertain = "background"
        moving = {id(change): change for change in theirs if not change.uncertain}
        earlier.changes = [*earlier.changes, *moving.values()]
        turn.changes = [change for change in turn.changes if id(change) not in moving]
        gained.append(earlier)
    return gained
