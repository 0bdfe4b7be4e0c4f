"""The demo's typed answers for the welcome notebook's shop reviews, chosen by keywords."""

from __future__ import annotations

import re

from opencli_nb.testing.model import ModelRequest, Reply, tool_use
from opencli_nb.testing.scenes import read_exchange

_TOPICS = {"defect": r"\b(broke|jammed|leak|crack)", "delivery": r"\b(late|parcel|courier)\b"}


def respond(request: ModelRequest) -> Reply | None:
    if not request.schema or "wants_refund" not in request.schema.get("properties", ()):
        return None
    exchange = read_exchange(request)
    review = " ".join([exchange.prompt, *exchange.attachments]).lower()
    topic = next((topic for topic, words in _TOPICS.items() if re.search(words, review)), "none")
    wants_refund = bool(re.search(r"it back|refund\b", review))
    return Reply(tool_use("StructuredOutput", topic=topic, wants_refund=wants_refund))
