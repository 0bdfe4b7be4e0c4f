"""Searching tool calls. The cache knows only where they are, so the transcripts are read again."""

import re
from contextlib import closing

import numpy as np
import pyarrow as pa
from msgspec import msgpack
from msgspec.structs import replace

from opencli_nb import workers
from opencli_nb.catalog.cached_rows import CachedRows, Numbers
from opencli_nb.catalog.columns import TEXT, named, timestamps, to_table
from opencli_nb.catalog.matching import as_pattern
from opencli_nb.catalog.retries import Retries
from opencli_nb.transcripts.paths import outputs_folder
from opencli_nb.transcripts.payload_search import Calls, Hit, Job, Query, run_job, run_packed

JOBS_A_CORE = 4
CALLS_FOR_A_WORKER = 10_000  # fewer are searched sooner than a process starts

_ESCAPED_IN_JSON = re.compile(r'["\\\x00-\x1f\ufffd]')
# A pattern's parts: a character that stands for itself, or one of the forms that we can pass over.
_PART = re.compile(
    r"(?:(?P<plain>[^\\.^$*+?()\[\]{}|])|\\(?P<escaped>[^\w\s])|[.^$]|\\[dDsSwWbBnt]"
    r"|\[\^?[^\\\[\]]+\]|\((?:\?:)?[^\\()\[\]?]*\))"
    r"(?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)?"
)

_last_search: tuple[str, dict[object, bool]] = "", {}


def query_for(text: str, regex: bool, case: bool) -> Query:
    branches = _certain_texts(text) if regex else [text]
    clues = [max(_ESCAPED_IN_JSON.split(branch), key=len) for branch in branches]
    return Query(as_pattern(text, regex=regex), case, clues if all(clues) else [])


def search_calls(cached: CachedRows, rows: Numbers, query: Query) -> list[Hit]:
    """In some rows of the table "calls"."""
    files = _by_file(cached, rows)
    if len(rows) < CALLS_FOR_A_WORKER:
        return run_job(Job(query, files))
    files.sort(key=lambda calls: -len(calls.rows))
    count = min(workers.CORES * JOBS_A_CORE, len(files))
    jobs = [msgpack.encode(Job(query, files[start::count])) for start in range(count)]
    with closing(workers.share(run_packed, jobs, lambda: None)) as finished:
        return [hit for _, packed in finished for hit in msgpack.decode(packed, type=list[Hit])]


def sessions_with(cached: CachedRows, rows: Numbers, text: str) -> Numbers:
    """The dashboard asks again whenever its list changes, so only changed files are read again."""
    global _last_search
    known = _last_search[1] if _last_search[0] == text else {}
    file_of = cached.numbers("calls", "file")
    counts = np.bincount(file_of[rows], minlength=len(cached.files)).tolist()
    versions = [(f.path, f.signature, n) for f, n in zip(cached.files, counts, strict=True)]
    is_new = np.array([version not in known for version in versions], bool)
    query = replace(query_for(text, regex=False, case=False), first_only=True)
    hits = search_calls(cached, rows[is_new[file_of[rows]]], query)
    has_it = np.array([known.get(version, False) for version in versions], bool)
    has_it[file_of[[hit.row for hit in hits]]] = True
    _last_search = text, dict(zip(versions, has_it.tolist(), strict=True))
    return np.asarray(cached.session_of[has_it])


def hits_table(retries: Retries, hits: list[Hit]) -> pa.Table:
    """With the columns of `messages`, and `tool_use_id` and `tool`."""
    cached = retries.cached
    rows = cached.in_order("calls", np.unique(np.array([hit.row for hit in hits], "q")))
    place_of = {row: place for place, row in enumerate(rows.tolist())}
    hits = sorted(hits, key=lambda hit: (place_of[hit.row], hit.is_output))
    places = np.array([place_of[hit.row] for hit in hits], "q")
    is_output = np.array([hit.is_output for hit in hits], "b")
    calls = pa.table(retries.shared_columns("calls", rows, tool_use_id="id", tool="tool")).take(
        places
    )
    times = (cached.numbers("calls", name, rows[places]) for name in ("result_time", "time"))
    columns = {
        **dict(zip(calls.column_names, calls.columns, strict=True)),
        "timestamp": timestamps(np.where(is_output, *times)),
        "message_id": pa.nulls(len(hits), TEXT),
        "kind": named(("tool_input", "tool_output"), is_output),
        "text": [hit.text for hit in hits],
    }
    table = to_table("messages", columns)
    for name in ("tool_use_id", "tool"):
        table = table.append_column(name, calls[name])
    return table


def _by_file(cached: CachedRows, rows: Numbers) -> list[Calls]:
    rows = rows[np.lexsort([cached.numbers("calls", name, rows) for name in ("offset", "file")])]
    numbers, starts = np.unique(cached.numbers("calls", "file", rows), return_index=True)
    columns = [
        rows.tolist(),
        cached.text("calls", "id", rows).to_pylist(),
        cached.numbers("calls", "offset", rows).tolist(),
        cached.numbers("calls", "result_offset", rows).tolist(),
    ]
    files = []
    for number, start, end in zip(numbers, starts, [*starts[1:], len(rows)], strict=False):
        folder = outputs_folder(cached.sessions[cached.session_of[number]].path)
        own = (column[start:end] for column in columns)
        files.append(Calls(cached.files[number].path, folder, *own))
    return files


def _certain_texts(pattern: str) -> list[str]:
    """For each alternative, the runs of characters that its every match has, a line apart.

    In doubt there are none.
    """
    texts = [""]
    position = 0
    while position < len(pattern):
        if pattern[position] == "|":
            texts.append("")
            position += 1
        elif part := _PART.match(pattern, position):
            character = part["plain"] or part["escaped"]
            texts[-1] += character if character and not part["repeat"] else "\n"
            position = part.end()
        else:
            return [""]
    return texts
