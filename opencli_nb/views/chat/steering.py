"""What a page shows of the model and its context, and of a retry before it is made."""

from opencli_nb.chat.taking_back import Work
from opencli_nb.conversation.details import InUse
from opencli_nb.conversation.model import Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.errors import OpencliError
from opencli_nb.render import words
from opencli_nb.saved.chats import ChatHeader
from opencli_nb.text import name_some
from opencli_nb.views.chat.protocol import ModelState, PromptOffer, RetryPreview

PROMPTS_OFFERED = 50


def model_state(header: ChatHeader, turns: list[Turn]) -> ModelState:
    """What a process has told counts only while the chat still asks for the same."""
    told = header.in_use or InUse()
    in_use = told if told.asked_model == header.model else InUse()
    effort: str = header.effort or ""
    if in_use.model and told.asked_effort == header.effort:
        effort = in_use.effort
    state = ModelState(
        name=words.model_name(in_use.model or header.model or "") or "Default model",
        chosen=header.model,
        effort=effort,
        chosen_effort=header.effort,
    )
    counted = (turn.context_tokens for turn in reversed(turns) if turn.context_tokens is not None)
    tokens = next(counted, None)
    if tokens is not None and in_use.room:
        state.context = round(min(1, tokens / in_use.room), 3)
        amounts = f"{words.short_number(tokens)} of {words.short_number(in_use.room)} tokens"
        state.context_note = f"The context is {state.context:.0%} full: {amounts}"
    return state


def preview_retry(turns: list[Turn], turn_id: str, *, is_idle: bool) -> RetryPreview:
    ids = [turn.id for turn in turns]
    if turn_id not in ids:
        raise OpencliError("That turn has been replaced in another view.")
    going = turns[ids.index(turn_id) :]
    doubtful = [c.path for turn in going for c in turn.changes if c.uncertain and not c.reverted]
    return RetryPreview(
        prompt=going[0].prompt,
        later=len(going) - 1,
        reverts=name_some(Work.standing(going).names),
        stays=name_some(list(dict.fromkeys(doubtful))),
        is_at_work=not is_idle,
    )


def prompts_to_offer(turns: list[Turn]) -> list[PromptOffer]:
    """The latest first."""
    begun = [turn for turn in reversed(turns) if turn.prompt and turn.status != "queued"]
    return [PromptOffer(t.id, title_from_prompt(t.prompt)) for t in begun[:PROMPTS_OFFERED]]
