"""A copy that only those can read who have the file that it was made from.

Replay needs that earlier file anyway, as it is an input. So the recording can bring `.env` from
one state to the next without holding either. docs/formats.md gives the layout.
"""

import hashlib
import zlib
from contextlib import suppress
from pathlib import Path

from opencli_nb.file_changes.store import Store, store_path
from opencli_nb.file_changes.versions import content_id
from opencli_nb.logs import swallowing
from opencli_nb.recording import format
from opencli_nb.recording.format import OutputFile
from opencli_nb.recording.inputs import Hashes
from opencli_nb.recording.recording import RecordingFiles

_NONCE = 32  # bytes


def seal(content: bytes, earlier: bytes) -> bytes:
    # The same two give the same copy, so recording again shows no change in git.
    nonce = hashlib.sha256(earlier + content).digest()
    return nonce + _enciphered(zlib.compress(content, 1), nonce, earlier)


def stored_content(
    recording: RecordingFiles, output: OutputFile, folder: Path | None, now: Hashes
) -> bytes | None:
    """What the recording has for `output`. None if it is sealed and cannot be opened here."""
    assert output.stored
    stored = recording.file(output.stored)
    if not output.sealed_with:
        return stored
    earlier = content_with_id(output.sealed_with, folder, now)
    if earlier is None:
        return None
    unpacker = zlib.decompressobj()
    with suppress(zlib.error):  # which the error below reports
        packed = _enciphered(stored[_NONCE:], stored[:_NONCE], earlier)
        content = unpacker.decompress(packed, format.LARGEST_FILE + 1)
        if unpacker.eof:
            return content
    raise recording.damaged(f"its sealed copy of {output.path} cannot be opened")


def content_with_id(wanted: str, folder: Path | None, hashes: Hashes) -> bytes | None:
    """From the folder's snapshots, or from a file that `hashes` says has it."""
    if folder is None:
        return None
    kept = Store(store_path(folder)).get(wanted)
    if kept is not None:
        return kept
    for file in (folder / path for path, content in hashes.items() if content == wanted):
        with swallowing(OSError):
            if file.is_file() and file.stat().st_size <= format.LARGEST_FILE:
                content = file.read_bytes()
                if content_id(content) == wanted:
                    return content
    return None


def _enciphered(content: bytes, nonce: bytes, earlier: bytes) -> bytes:
    """Its own inverse."""
    stream = hashlib.shake_256(nonce + earlier).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(stream)).to_bytes(len(content))
