"""What views do to a chat, and its handle does not offer."""

from opencli_nb.chat.chat import link_of
from opencli_nb.chat.protocol import SendAgain, StepChanged


def tell(chat, command):
    return link_of(chat).submit(command).result(60)


def is_saved(chat):
    return link_of(chat).state.saved


def records(chat):
    return link_of(chat).conversation.turns


def send_again(chat, turn):
    turn_id = tell(chat, SendAgain(turn.record.id))
    return next(turn for turn in chat.turns if turn.record.id == turn_id)


def on_step(chat, listener):
    """Returns the function that ends it."""
    return link_of(chat).subscribe(
        lambda event: isinstance(event, StepChanged) and listener(event.step)
    )
