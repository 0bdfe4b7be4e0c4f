"""Reading a batch of transcripts into one segment, here or in a worker."""

import os

from msgspec import Struct, msgpack

from opencli_nb.catalog.segments import Segment, SegmentBuilder
from opencli_nb.logs import swallowing
from opencli_nb.transcripts.rows import Scanned


class Batch(Struct):
    folder: str
    level: int
    whole: bool
    files: list[Scanned]
    reads_ahead: bool = False  # only for files that are not tiny


class Done(Struct):
    segment: Segment | None = None
    files: list[Scanned] = []
    replaced: list[int] = []  # files whose earlier rows no longer hold
    unreadable: dict[str, str] = {}  # the reason, by path


def read_batch(batch: Batch) -> Done:
    from opencli_nb.transcripts.scan import scan  # slow to load, and often only workers need it

    done = Done()
    builder = SegmentBuilder()
    for number, before in enumerate(batch.files):
        if batch.reads_ahead and number + 1 < len(batch.files):
            _read_ahead(batch.files[number + 1])
        try:
            result = scan(before, batch.whole)
        except OSError as error:
            gone = isinstance(error, FileNotFoundError)
            done.unreadable[before.path] = "" if gone else error.strerror or str(error)
            continue
        builder.add(before.id, result.rows())
        done.files.append(result.state)
        if not result.appended:
            done.replaced.append(before.id)
    done.segment = builder.write(batch.folder, batch.level)
    return done


def _read_ahead(file: Scanned) -> None:
    """Have the disk fetch it meanwhile. A large history is seldom in the page cache."""
    if hasattr(os, "posix_fadvise"):
        with swallowing(OSError), open(file.path, "rb", buffering=0) as opened:  # noqa: PTH123
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def read_packed(batch: bytes) -> bytes:
    """For a worker. Thousands of structs travel far quicker this way than pickled."""
    return msgpack.encode(read_batch(msgpack.decode(batch, type=Batch)))
