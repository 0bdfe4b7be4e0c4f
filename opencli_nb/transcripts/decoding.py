"""From bytes to records: quickly for a sound line, and with the least loss for any other."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

import msgspec
from stringzilla import find

from opencli_nb.logs import swallowing
from opencli_nb.transcripts.records import Block, Record

# What msgspec raises: its own errors are ValueErrors, as is one for bad UTF-8.
UNREADABLE = (ValueError, RecursionError)
MOST_FALSE_STARTS = 200  # in one damaged line; each costs a pass over it

_decode_record = msgspec.json.Decoder(Record).decode
_type_info = cache(msgspec.inspect.type_info)
_OBJECT_START = re.compile(r'\{\s*"\w+"\s*:')
_AFTER_A_RECORD = re.compile(r"\s*(\{|\0|\Z)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_DROP = object()
# Quotes inside JSON strings are escaped, so nothing that a person or a tool wrote can match these.
_starts_without_usage = re.compile(
    rb'\{"(?:type":"api-request'
    rb'|parentUuid":[^{]*+\{'
    rb'(?:"role":"user","content":\[\{"(?:tool_use_id|type":"tool_result)"'
    rb'|(?<="attachment":\{)"type":"(?!queued_command)))'
).match
_END_OF_TOTALS = (b'Cost":false}\n', b'Cost":true}\n')


class Line(msgspec.Struct, gc=False):
    records: list[Record]
    problem: str = ""


def read_line(line: bytes) -> Line:
    """Every whole record in a line, and what is wrong with it, if anything."""
    try:
        return Line([_decode_record(line)])
    except UNREADABLE:
        return _salvage(line.decode("utf-8-sig", errors="replace"))


def is_without_usage(line: bytes) -> bool:
    """Whether it is a logged request, a tool's result or material for the prompt, and no more.

    Most bytes are in such lines, and this tells without parsing. In doubt the answer is no, which
    only costs time: after a crash, a line may start as one of those and end as another record.
    """
    return (
        _starts_without_usage(line) is not None
        and find(line, b'{"parentUuid":', 1) < 0  # several times quicker than `bytes.find`
        and not line.endswith(_END_OF_TOTALS)
    )


def read_value(raw: msgspec.Raw) -> Any:
    """A part of a record that was left unparsed; None if it cannot be read."""
    with suppress(*UNREADABLE):
        return msgspec.json.decode(raw)
    with suppress(*UNREADABLE):  # bad bytes and half an emoji can be replaced
        return msgspec.json.decode(_encode(json.loads(bytes(raw).decode(errors="replace"))))
    return None


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def records_in(path: Path) -> Iterator[Record]:
    """A file's records, less the logged requests, which are bulky and repeat the messages."""
    with path.open("rb", buffering=1 << 18) as file:
        for line in file:
            for record in read_line(line).records:
                if not record.type.startswith("api-request"):
                    yield record


def block_at(
    file: BinaryIO, offset: int, call_id: str, *, result: bool = False
) -> tuple[Record, Block] | None:
    """The call with that id, or its result, in the line that starts at `offset`."""
    if offset < 0:  # no result has come
        return None
    file.seek(offset)
    return block_in(file.readline(), offset, call_id, result=result)


def block_in(
    line: bytes, offset: int, call_id: str, *, result: bool = False
) -> tuple[Record, Block] | None:
    for record in read_line(line).records:
        for index, block in enumerate(record.blocks()):
            # A call that has no id of its own is listed under its place in the line.
            is_unnamed = block.type == "tool_use" and call_id.endswith(f":{offset}:{index}")
            if is_unnamed or call_id == (block.tool_use_id if result else block.id):
                return record, block
    return None


def saved_output(result: Record, folder: Path) -> str | None:
    """A large output is kept in the conversation's `folder` for them. The record only names it."""
    match result.tool_use_result:
        case {"persistedOutputPath": str(saved)}:
            path = folder / PureWindowsPath(saved).name
            with swallowing(OSError, ValueError):
                if path.is_file() and path.resolve().is_relative_to(folder.parent.parent.resolve()):
                    return path.read_text("utf-8", errors="replace")
    return None


def _salvage(text: str) -> Line:
    records: list[Record] = []
    outside: list[str] = []
    position = kept_until = false_starts = 0
    decoder = json.JSONDecoder(parse_constant=_number, parse_float=_number, parse_int=_number)
    while start := _OBJECT_START.search(text, position):
        if false_starts == MOST_FALSE_STARTS:
            break
        try:
            value, position = decoder.raw_decode(text, start.start())
            # An object that a comma or a bracket follows is a part of a record that was cut off.
            if _AFTER_A_RECORD.match(text, position):
                records.append(_decode_record(_encode(_conform(value, _type_info(Record)))))
                outside.append(text[kept_until : start.start()])
                kept_until = position
        except UNREADABLE:
            position = start.start() + 1
            false_starts += 1
    lost = "".join([*outside, text[kept_until:]]).strip()
    if not lost:
        crowded = f"{len(records)} records on one line; all kept" if len(records) > 1 else ""
        return Line(records, crowded)
    what = "NUL bytes" if not lost.strip("\0") else "characters that are not a whole record"
    kept = "; the rest was kept" if records else ""
    return Line(records, f"{len(lost):,} {what}{kept}")


def _number(text: str) -> int | float | None:
    """None for NaN and for one beyond a float's range, which could not be written back."""
    number = float(text)
    if not math.isfinite(number):
        return None
    return int(text) if text.lstrip("-").isdigit() else number


def _encode(value: Any) -> bytes:
    """JSON that msgspec accepts: half an emoji becomes the replacement character."""
    return _SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)).encode()


def _conform(value: Any, shape: msgspec.inspect.Type) -> Any:
    """`value` without the parts that do not have the expected type."""
    kinds = msgspec.inspect
    match shape, value:
        case kinds.UnionType(types=options), _:
            fitted = (_conform(value, option) for option in options)
            return next((each for each in fitted if each is not _DROP), _DROP)
        case kinds.StructType(fields=fields), dict():
            shapes = {f.encode_name: f.type for f in fields if f.encode_name in value}
            return _kept({name: _conform(value[name], shapes[name]) for name in shapes})
        case kinds.DictType(value_type=inner), dict():
            return _kept({name: _conform(item, inner) for name, item in value.items()})
        case kinds.ListType(item_type=inner), list():
            fitted = (_conform(item, inner) for item in value)
            return [each for each in fitted if each is not _DROP]
        case kinds.IntType(lt=limit), _:
            with suppress(ValueError):
                number = msgspec.convert(value, int, strict=False)
                return number if 0 <= number < (limit or 0) else _DROP
        case kinds.FloatType(lt=limit), int() | float() if not isinstance(value, bool):
            return value if 0 <= value < (limit or 0) else _DROP
        case kinds.DateTimeType(), _:
            with suppress(ValueError):
                moment = msgspec.convert(value, datetime)
                return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()
        case (
            (kinds.RawType(), _)
            | (kinds.StrType(), str())
            | (kinds.BoolType(), bool())
            | (kinds.NoneType(), None)
            | (kinds.TypedDictType(), dict())
        ):
            return value
    return _DROP


def _kept(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not _DROP}
