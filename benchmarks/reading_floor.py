"""What reading transcripts takes at the least: decoding alone, shared out as a first read is.

No row is made and nothing is hashed or stored. Workers import this module, so it stays light.
"""

import os
from collections.abc import Callable, Iterator

from stringzilla import Str

from opencli_nb.transcripts.fingerprint import BLOCK
from opencli_nb.transcripts.scan import _decode_bare, _decode_common

LONGEST_LINE = 1 << 24  # bytes, in a generated corpus
JOBS = 20


def responses(paths: bytes) -> None:
    """Jumps from one response to the next, so it misses prompts and damage."""
    buffer = bytearray(LONGEST_LINE)
    view = memoryview(buffer)
    for path in paths.split(b"\0"):
        for size in _whole_lines(path, buffer):
            find = Str(view[:size]).find
            end = 0
            while (mark := find(b'"usage":{', end)) >= 0:
                start = buffer.rfind(b"\n", 0, mark) + 1
                end = buffer.find(b"\n", mark)
                _decode_bare(view[start:end])


def every_line(paths: bytes) -> None:
    for path in paths.split(b"\0"):
        with open(path, "rb", BLOCK) as file:  # noqa: PTH123
            for line in file:
                _decode_common(line)


def _whole_lines(path: bytes, buffer: bytearray) -> Iterator[int]:
    """Fills the buffer again and again, and says how much of it is whole lines."""
    view = memoryview(buffer)
    size = 0
    with open(path, "rb", 0) as file:  # noqa: PTH123
        while count := file.readinto(view[size : size + BLOCK]):
            size += count
            if end := buffer.rfind(b"\n", size - count, size) + 1:
                yield end
                view[: size - end] = view[end:size]
                size -= end


def only(decode: Callable[[bytes], None]) -> None:
    """As in a first read, the price list is loaded while the workers run."""
    from opencli_nb import places, workers
    from opencli_nb.conversation.pricing import list_rates
    from opencli_nb.transcripts.locate import transcripts_in

    files = transcripts_in(places.claude_home()).files
    paths = list(map(os.fsencode, sorted(files, key=files.__getitem__, reverse=True)))
    jobs = [b"\0".join(paths[start::JOBS]) for start in range(JOBS)]
    list(workers.share(decode, jobs, lambda: list_rates("")))
