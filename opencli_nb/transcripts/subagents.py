"""The records of a conversation's subagents, wherever they are kept."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import json

from opencli_nb.logs import swallowing
from opencli_nb.transcripts.decoding import records_in
from opencli_nb.transcripts.late_reports import REPORTED_AT
from opencli_nb.transcripts.locate import subagent_files
from opencli_nb.transcripts.paths import SUFFIX, owner_of
from opencli_nb.transcripts.records import UNNAMED_AGENT, Record

# By agent id: the call that started it, where that is stored, and its records.
Subagents = dict[str, tuple[str, list[Record]]]


def subagents_of(transcript: Path, records: list[Record]) -> Subagents:
    agents = _inherited(transcript, records)
    for record in records:
        if record.is_sidechain:
            agents.setdefault(record.agent_id or UNNAMED_AGENT, ("", []))[1].append(record)
    for agent, call, own in _in_files(transcript):
        agents[agent] = call, own
    return agents


def _inherited(transcript: Path, records: list[Record]) -> Subagents:
    """A fork or a retry copies the main history alone, so its subagents stay with the original."""
    left_at = {record.made_in: record.time for record in records if record.type == "assistant"}
    details = (record.tool_use_result for record in records)
    reports = (each.get(REPORTED_AT) for each in details if isinstance(each, dict))
    last_report = max((moment for moment in reports if isinstance(moment, float)), default=0)
    agents: Subagents = {}
    for origin in left_at.keys() - {"", transcript.stem}:
        until = max(left_at[origin], last_report)
        with swallowing(ValueError):  # no file could have that name
            for agent, call, theirs in _in_files(transcript.with_name(origin + SUFFIX)):
                if call:
                    agents[agent] = call, [it for it in theirs if it.time <= until]
    return agents


def _in_files(transcript: Path) -> Iterator[tuple[str, str, list[Record]]]:
    for file in subagent_files(transcript):
        with swallowing(OSError):  # `problems` reports it
            yield owner_of(str(file))[1], _starting_call(file), list(records_in(file))


def _starting_call(subagent: Path) -> str:
    try:
        return str(json.decode(subagent.with_suffix(".meta.json").read_bytes())["toolUseId"])
    except (OSError, ValueError, KeyError, TypeError):  # older versions do not store it
        return ""
