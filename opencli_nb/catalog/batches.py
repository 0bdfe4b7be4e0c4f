"""Reading a batch of transcripts into one segment, here or in a worker."""

from msgspec import Struct, msgpack

from opencli_nb.catalog.segments import Segment, SegmentBuilder
from opencli_nb.transcripts.rows import Scanned


class Batch(Struct):
    folder: str
    level: int
    whole: bool
    files: list[Scanned]


class Done(Struct):
    segment: Segment | None = None
    files: list[Scanned] = []
    replaced: list[int] = []  # files whose earlier rows no longer hold
    unreadable: dict[str, str] = {}  # the reason, by path


def read_batch(batch: Batch) -> Done:
    from opencli_nb.transcripts.scan import scan  # slow to load, and often only workers need it

    done = Done()
    builder = SegmentBuilder()
    for before in batch.files:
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


def read_packed(batch: bytes) -> bytes:
    """For a worker. Thousands of structs travel far quicker this way than pickled."""
    return msgpack.encode(read_batch(msgpack.decode(batch, type=Batch)))
