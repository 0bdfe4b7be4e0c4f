"""Looking inside archives, compressed files and wide text, where masking cannot see.

A file is known by its first bytes, not by its name.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import re2

LARGEST_PART = 256 << 20  # bytes, unpacked
LARGEST_TOTAL = 1024 << 20  # of all that one `Unpacker` opens
MOST_PARTS = 50_000
DEEPEST = 5

_GZIP = b"\x1f\x8b\x08"
_ZSTD = b"\x28\xb5\x2f\xfd"
_LZ4 = b"\x04\x22\x4d\x18"
_BZIP2 = re.compile(rb"BZh[1-9]1AY&SY")
_ZLIB = re.compile(rb"\x78[\x01\x9c\xda]|\x78\x5e(?=.{0,64}[\x00-\x08])", re.DOTALL)
_NO_READER = (
    *(b"7z\xbc\xaf", b"Rar!\x1a", b"\x1f\x9d", b"LZIP\x01", b"MSCF\0", b"\xff\x06\0\0sNaPpY"),
    *(b"!<arch>\n", b"\xed\xab\xee\xdb", b"PACK\0", b"# v2 git bundle", b"# v3 git bundle"),
    b"Obj\x01",  # Avro
)
_BYTE_ORDERS = {
    codecs.BOM_UTF32_LE: "utf-32",  # which starts like UTF-16's
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LATIN1 = re2.Options()
_LATIN1.encoding = re2.Options.Encoding.LATIN1
_WIDE_LETTERS = re2.compile(rb"(?:[ -~]\x00{1,3}){10}", _LATIN1)
_DAMAGED = (
    *(OSError, EOFError, ValueError, RuntimeError, MemoryError),
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error),
)


class CannotExamine(Exception):
    """The message completes "it ..."."""


class PackedFile(NamedTuple):
    name: str  # empty where the format has no names
    content: bytes


class Unpacker:
    """Its limits hold for all the files that it opens together, so many small bombs count too."""

    def __init__(self) -> None:
        self._room = LARGEST_TOTAL
        self._parts = 0

    def parts(self, content: bytes, depth: int = 0) -> Iterator[PackedFile]:
        """All that `content` hides, at any depth. Nothing, for a plain file."""
        try:
            for part in self._inside(content):
                self._parts += 1
                if self._parts > MOST_PARTS:
                    raise CannotExamine("holds too many files to examine")
                if depth == DEEPEST:
                    raise CannotExamine("is nested too deeply to examine")
                yield part
                yield from self.parts(part.content, depth + 1)
        except _DAMAGED as error:
            raise CannotExamine("is damaged or encrypted, so it cannot be examined") from error

    def _inside(self, content: bytes) -> Iterator[PackedFile]:
        if content.startswith(_NO_READER):
            raise CannotExamine("is packed in a format that cannot be examined")
        if opener := _decompressor(content):
            with opener(io.BytesIO(content)) as stream:
                yield PackedFile(_gzip_name(content), self._read(stream))
        elif _ZLIB.match(content):
            unpacked = zlib.decompressobj().decompress(content, self._most + 1)
            yield PackedFile("", self._counted(unpacked))
        elif content[257:262] == b"ustar" and b"\0" in content[:257]:
            yield from self._tar(content)
        elif content.startswith(b"PK\x03\x04") or zipfile.is_zipfile(io.BytesIO(content)):
            yield from self._zip(content)
        elif content.startswith((b"PAR1\x15", b"ARROW1\0")):
            yield from self._table(content)
        elif text := _narrowed(content):
            yield PackedFile("", text)

    def _tar(self, content: bytes) -> Iterator[PackedFile]:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:", ignore_zeros=True) as archive:
            for member in archive:
                stream = archive.extractfile(member) if member.isfile() else None
                yield PackedFile(member.name, self._read(stream) if stream else b"")

    def _zip(self, content: bytes) -> Iterator[PackedFile]:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                # `zipfile` inflates the other kinds all at once, whatever their size.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise CannotExamine("is packed in a format that cannot be examined")
                with archive.open(member) as stream:
                    yield PackedFile(member.filename, self._read(stream))

    def _table(self, content: bytes) -> Iterator[PackedFile]:
        """The text in a Parquet or Feather file, whose columns are compressed."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if content.startswith(b"PAR1"):
            about = pq.read_metadata(pa.BufferReader(content))
            groups = map(about.row_group, range(about.num_row_groups))
            self._spend(sum(group.total_byte_size for group in groups))
            columns = (about.schema.column(n) for n in range(about.num_columns))
            texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
            # As dictionaries, so that one long value in a million rows is held once.
            file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=texts)
            batches = file.iter_batches(columns=texts) if texts else ()
        else:
            self._spend(_feather_size(content))
            reader = pa.ipc.open_file(pa.BufferReader(content))
            batches = (reader.get_batch(n) for n in range(reader.num_record_batches))
        for batch in batches:
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                # With its name before each value, a column of passwords is known for one.
                label = name.encode() + b": "
                lines = b"\n".join(label + value for value in _distinct_texts(column))
                yield PackedFile("", self._counted(lines))

    @property
    def _most(self) -> int:
        return max(0, min(self._room, LARGEST_PART))

    def _read(self, stream: IO[bytes]) -> bytes:
        return self._counted(stream.read(self._most + 1))

    def _counted(self, content: bytes) -> bytes:
        self._spend(len(content))
        return content

    def _spend(self, size: int) -> None:
        too_large = size > self._most
        self._room -= min(size, LARGEST_PART)
        if too_large:
            raise CannotExamine("unpacks to more than can be examined")


def _decompressor(content: bytes) -> Callable[[IO[bytes]], Any] | None:
    if content.startswith(_GZIP):
        return gzip.open
    if _BZIP2.match(content):
        return bz2.open
    if content.startswith((b"\xfd7zXZ\0", b"\x5d\0\0\x80\0")):
        return lzma.open
    if content.startswith((_ZSTD, _LZ4)):
        import pyarrow as pa

        codec = "zstd" if content.startswith(_ZSTD) else "lz4"
        return partial(pa.CompressedInputStream, compression=codec)
    return None


def _gzip_name(content: bytes) -> str:
    """The name that `gzip` notes after its ten bytes of header."""
    only_a_name = content.startswith(_GZIP + b"\x08")
    return content[10:1000].partition(b"\0")[0].decode(errors="replace") if only_a_name else ""


def _feather_size(content: bytes) -> int:
    """Each compressed buffer follows its unpacked size. An absurd one is a chance match."""
    buffers = re.finditer(re.escape(_ZSTD) + b"|" + re.escape(_LZ4), content)
    sizes = (int.from_bytes(content[each.start() - 8 : each.start()], "little") for each in buffers)
    return sum(size for size in sizes if size < 1 << 48)


def _distinct_texts(column: Any) -> Iterator[bytes]:
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        yield from _distinct_texts(column.dictionary)
    elif pa.types.is_struct(kind):
        for field in column.flatten():
            yield from _distinct_texts(field)
    elif pa.types.is_nested(kind):
        if hasattr(column, "values"):
            yield from _distinct_texts(column.values)
    elif re.search("string|binary", str(kind)):
        yield from column.cast(pa.large_binary()).drop_null().unique().to_pylist()


def _narrowed(content: bytes) -> bytes:
    """UTF-16 or UTF-32 text as UTF-8, also if it has no byte order mark or is part of a file."""
    for mark, encoding in _BYTE_ORDERS.items():
        if content.startswith(mark):
            try:
                return content.decode(encoding).encode()
            except UnicodeError:
                return content.removeprefix(mark).replace(b"\0", b"")
    if b"\0" in content and _WIDE_LETTERS.search(content):
        return content.replace(b"\0", b"")
    return b""
