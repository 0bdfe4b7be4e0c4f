"""How much subagents wrote. A running `claude` tells that only in the total at a turn's end."""

from opencli_nb.conversation.pricing import Tokens
from opencli_nb.errors import OpencliError
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.decoding import records_in
from opencli_nb.transcripts.locate import find_transcript, subagent_files


def subagents_output(session_id: str) -> dict[str, int]:
    """The output tokens of each of their responses, by its id."""
    counts: dict[str, int] = {}
    with swallowing(OpencliError, OSError):  # nothing has been written yet
        for file in subagent_files(find_transcript(session_id)):
            for record in records_in(file):
                message = record.message
                if message and message.usage:
                    tokens = Tokens(*message.usage.priced_numbers(message.model)[1:])
                    counts[message.id] = max(tokens.output_tokens, counts.get(message.id, 0))
    return counts
