"""Values that go with a prompt: what is sent of each, within the limits."""

import re
from collections.abc import Mapping

from opencli_nb.conversation.model import Attachment, Turn
from opencli_nb.errors import OpencliError
from opencli_nb.values.digests import digest, is_quick_to_hash
from opencli_nb.values.summaries import ITEM_LIMIT, Summary, cut, describe

MESSAGE_LIMIT = 60_000  # characters
MAX_ITEMS = 100
MAX_PICTURES = 20
MAX_NAME = 200
_OWN_TAG = re.compile(r"<(?=/?attachment\b)")


def summarise(
    items: Mapping[str, object], *, earlier: list[Attachment], digests: bool
) -> list[Attachment]:
    """`earlier` is what the agent still has from this chat's other turns, oldest first."""
    _check(items)
    summaries = {name: _describe(name, value) for name, value in items.items()}
    if sum(summary.image is not None for summary in summaries.values()) > MAX_PICTURES:
        raise OpencliError(f"A message takes up to {MAX_PICTURES} pictures. Send it in parts.")
    shares = _shares({name: len(summary.text) for name, summary in summaries.items()})
    last_sent = {sent.name: sent for sent in earlier if not sent.unchanged}
    attachments = []
    for name, summary in summaries.items():
        value = items[name]
        item = Attachment(name=name, kind=summary.kind)
        if digests or is_quick_to_hash(value):
            item.digest = digest(value)
        text = _contained(summary.text, shares[name])
        sent = last_sent.get(name)
        # Equal summaries do not make equal values: most rows of a table are in neither.
        if sent and (item.digest or summary.image or isinstance(value, Summary)):
            same = (sent.kind, sent.image, sent.digest) == (item.kind, summary.image, item.digest)
            item.unchanged = same and sent.text in (text, _contained(summary.text, ITEM_LIMIT))
        if not item.unchanged:
            item.text = text
            item.image = summary.image
        attachments.append(item)
    return attachments


def in_full(turn: Turn, turns: list[Turn]) -> list[Attachment]:
    """A turn's attachments, with those that went by name alone as they were last sent."""
    last_sent: dict[str, Attachment] = {}
    for other in turns:
        sent = other.attachments if other is turn else other.all_attachments
        last_sent |= {item.name: item for item in sent if not item.unchanged}
        if other is turn:
            break
    return [last_sent.get(item.name, item) for item in turn.attachments]


def _check(items: object) -> None:
    if not isinstance(items, Mapping) or not all(isinstance(name, str) for name in items):
        raise OpencliError('attach= takes names and values, as in attach={"df": df}.')
    if len(items) > MAX_ITEMS:
        raise OpencliError(
            f"A message takes up to {MAX_ITEMS} attachments. Put them in one list or dict."
        )
    if any(len(name) > MAX_NAME for name in items):
        raise OpencliError(f"An attachment's name can have up to {MAX_NAME} characters.")


def _describe(name: str, value: object) -> Summary:
    try:
        return describe(value)
    except Exception as error:
        raise OpencliError(f"{name} cannot be attached, so nothing was sent: {error}") from error


def _shares(sizes: dict[str, int]) -> dict[str, int]:
    """Short items go whole; the long ones split what is left evenly."""
    shares = {}
    left = MESSAGE_LIMIT
    for position, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
        shares[name] = min(ITEM_LIMIT, left // (len(sizes) - position))
        left -= min(sizes[name], shares[name])
    return shares


def _contained(text: str, limit: int) -> str:
    """Within `limit`, and unable to close its own tag and pass for the user's words."""
    return _OWN_TAG.sub("‹", cut(text, limit))
