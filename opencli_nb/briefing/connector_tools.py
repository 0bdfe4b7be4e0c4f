"""Which of a connector's tools only read.

A tool counts when its name says that it reads, nothing in its name says otherwise, and its server
marks it read-only. Neither is enough alone: servers mislabel tools, and names mislead.
"""

import re
from dataclasses import dataclass, field

from opencli_nb.agent.connectors import spelled
from opencli_nb.conversation.details import Connector
from opencli_nb.conversation.model import Json

_READS = frozenset(
    "count describe fetch find get inspect list lookup peek preview query read retrieve "
    "search show summarise summarize view whoami".split()
)
_ACTS = frozenset(
    "accept ack acknowledge add append apply approve archive assign ban book cancel clear click "
    "clone close commit compose copy create decline del delete deploy destroy disable dismiss "
    "download drop edit email enable erase eval exec execute export flag forward grant import "
    "insert install invite invoke kill label mark merge modify move mutate notify order patch pay "
    "pop post publish purge push put react refund reject remove rename reply reset resolve respond "
    "restart restore revoke run save schedule send set share snooze star start stop submit "
    "subscribe sync tag toggle transfer trash trigger truncate unsubscribe update upload upsert "
    "wipe write".split()
)
# Straight after a reading verb these are things, as in `get_commit` or `read_email`.
_ALSO_THINGS = frozenset(
    "book commit email flag label merge order post reply run schedule tag".split()
)
# Reading any address at all also sends: the address can carry the user's mail.
_ADDRESSES = frozenset("browser curl http uri url urls web webpage website".split())
_JOINS = frozenset({"and", "or", "then"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclass
class ConnectorTools:
    """By the names under which Claude Code offers them."""

    reading: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)  # tools, and whole servers that did not connect
    unavailable: list[str] = field(default_factory=list)
    servers: list[str] = field(default_factory=list)  # all that were listed


def sort_tools(connectors: list[Connector]) -> ConnectorTools:
    tools = ConnectorTools(servers=[server.name for server in connectors])
    for server in connectors:
        prefix = f"mcp__{spelled(server.name)}"
        if server.status != "connected":
            tools.others.add(prefix)
            if server.status != "disabled":
                tools.unavailable.append(server.name)
            continue
        for tool in server.tools or ():
            reads = only_reads(tool.name, tool.annotations or {})
            group = tools.reading if reads else tools.others
            group.add(f"{prefix}__{spelled(tool.name)}")
    tools.reading -= tools.others  # two names can be spelled alike
    return tools


def only_reads(name: str, annotations: Json) -> bool:
    if annotations.get("readOnly") is not True or annotations.get("destructive"):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    verb = next((index for index, word in enumerate(words) if word in _READS), None)
    if verb is None or (_JOINS | _ADDRESSES) & set(words):
        return False
    if words[verb] == "fetch" and annotations.get("openWorld"):
        return False
    return _ACTS.isdisjoint(words[:verb]) and (_ACTS - _ALSO_THINGS).isdisjoint(words[verb:])
