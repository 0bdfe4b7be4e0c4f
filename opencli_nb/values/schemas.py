"""Typed answers: a Python type or a JSON Schema goes out, a validated value comes back."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, get_origin

import msgspec

from opencli_nb.conversation.model import WRAPPER, Json
from opencli_nb.errors import OpencliError

if TYPE_CHECKING:
    import pandas as pd

_DEFINITIONS = ("$defs", "definitions")
_HOLD_SCHEMAS = (
    "additionalItems additionalProperties allOf anyOf contains else if items not oneOf "
    "propertyNames then"
)
_NAME_SCHEMAS = "$defs definitions dependencies patternProperties properties"
_HOLD_VALUES = (
    "$ref const default description enum examples exclusiveMaximum exclusiveMinimum format "
    "maxItems maxLength maxProperties maximum minItems minLength minProperties minimum multipleOf "
    "pattern required title type uniqueItems"
)
# What JavaScript's strict syntax is sure to take: plain escapes, classes, groups and counts.
_ESCAPE = r"\\[dDwWsSbnrt^$\\.*+?()[\]{}|/]"
_PORTABLE_PATTERN = re.compile(
    rf"(?:{_ESCAPE}|\[(?:(?!\\[dDwWsS]-[^]]){_ESCAPE}|\\-|[^]\\])+\]|\(\?[:=!]|\{{\d+,?\d*\}}"
    r"|(?![(]\?|[*+?]\+)[^[\]{}\\])*+"
)
_API_KEY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_KINDS = "a dataclass, TypedDict, pydantic model, a type such as list[str], or a JSON Schema dict"

Convert = Callable[[Any], Any]  # JSON to a typed value; raises ValueError


class Schema:
    """What `schema=` was given. `json_schema` is what Claude Code enforces."""

    def __init__(self, wanted: Any) -> None:
        own, self._convert = _of_json(wanted) if isinstance(wanted, dict) else of_type(wanted)
        self._own = _resolved(own, own)
        # The API refuses a choice at the top of a tool's input.
        is_choice = any(key in self._own for key in ("anyOf", "oneOf", "allOf"))
        self._is_record = self._own.get("type") == "object" and not is_choice
        self.wrapped = not self._is_record or not api_takes_names(self._own)
        whole = object_schema({WRAPPER: own}, [WRAPPER]) if self.wrapped else self._own
        self.json_schema: Json = _as_draft_7(whole)

    @property
    def fields(self) -> list[str]:
        """The names of a record's fields; empty if the answer is not a record."""
        return list(self._own.get("properties", ())) if self._is_record else []

    def parse(self, answer: Any) -> Any:
        if answer is None or (self.wrapped and not _has(answer, WRAPPER)):
            raise OpencliError(
                "The agent gave no value for the schema. Ask again, saying what to return."
            )
        try:
            return self._convert(answer[WRAPPER] if self.wrapped else answer)
        except ValueError as error:
            raise OpencliError(f"The agent's value does not fit the schema: {error}") from None

    def frame(self, value: Any) -> pd.DataFrame:
        """Like `records_frame`, but an empty list keeps its columns."""
        frame = records_frame(value)
        if len(frame):
            return frame
        for candidate in (self._own, *self._own.get("properties", {}).values()):
            if _has(candidate, "items") and isinstance(candidate["items"], dict):
                record = _resolved(candidate["items"], self._own)
                return frame.reindex(columns=list(record.get("properties", ())))
        return frame


def of_type(annotation: Any) -> tuple[Json, Convert]:
    """The JSON Schema of a Python type, and what turns JSON into that type."""
    import pydantic

    if annotation is None or isinstance(annotation, str | list | tuple | set):
        raise OpencliError(f"{annotation!r} is not a type. Pass {_KINDS}.")
    is_an_alias = type(annotation).__name__ == "TypeAliasType"
    if not (callable(annotation) or get_origin(annotation) or is_an_alias):
        raise OpencliError(f"Got a {type(annotation).__name__} object. Pass {_KINDS}.")
    try:
        adapter = pydantic.TypeAdapter(annotation)
        schema = adapter.json_schema()
    except pydantic.PydanticUserError:
        return _of_type_by_msgspec(annotation)

    def convert(value: Any) -> Any:
        try:
            return adapter.validate_json(json.dumps(value))
        except pydantic.ValidationError as error:
            problems = (_at(each["loc"], each["msg"]) for each in error.errors()[:5])
            raise ValueError("; ".join(problems)) from None

    return schema, convert


def _of_type_by_msgspec(annotation: Any) -> tuple[Json, Convert]:
    """For what pydantic refuses: Structs, and `typing.TypedDict` before Python 3.12."""
    try:
        schema = msgspec.json.schema(annotation)
    except (TypeError, NameError) as error:
        raise OpencliError(
            f"{annotation!r} cannot be described as JSON ({error}). Use {_KINDS}."
        ) from None
    # msgspec misses a field such as `größe` unless Python has the name's UTF-8 form at hand.
    msgspec.json.encode(schema)
    return schema, lambda value: msgspec.convert(value, annotation, strict=False, str_keys=True)


def _of_json(schema: Json) -> tuple[Json, Convert]:
    import jsonschema
    import referencing

    try:
        schema = json.loads(json.dumps(schema))
    except (TypeError, ValueError):
        raise OpencliError(f"This dict is not JSON, so not a JSON Schema. Pass {_KINDS}.") from None
    checker = jsonschema.validators.validator_for(schema)
    try:
        checker.check_schema(schema)
    except jsonschema.SchemaError as error:
        problem = _at(error.absolute_path, error.message)
        raise OpencliError(f"This is not a valid JSON Schema: {problem}") from None
    if not schema.keys() & checker.VALIDATORS.keys():
        raise OpencliError(
            'This JSON Schema would accept anything. Write {"type": "object", "properties": {...}}.'
        )
    _with_references(schema, _only_local)
    validator = checker(
        schema, registry=referencing.Registry(), format_checker=checker.FORMAT_CHECKER
    )

    def convert(value: Any) -> Any:
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise ValueError(_at(error.absolute_path, error.message))
        return value

    return ({"type": "object", **schema} if "properties" in schema else schema), convert


def api_takes_names(schema: Json) -> bool:
    """The API limits the names at the top of a tool's input. One level down, any will do."""
    return all(map(_API_KEY_NAME.fullmatch, schema.get("properties", ())))


def object_schema(properties: Mapping[str, Json], required: list[str]) -> Json:
    """An object made of whole schemas, whose references keep their targets."""
    whole: Json = {"type": "object", "properties": {}, "required": required}
    for name, schema in properties.items():

        def moved(reference: str, name: str = name) -> str:
            shared = reference.startswith(tuple(f"#/{key}/" for key in _DEFINITIONS))
            return reference if shared else f"#/properties/{name}{reference[1:]}"

        part = _with_references(schema, moved)
        whole["properties"][name] = part
        for key in _DEFINITIONS:
            if key in part:
                whole.setdefault(key, {}).update(part.pop(key))
    return {**whole, "additionalProperties": False}


def record_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a dict, dataclass, pydantic model, Struct or named tuple."""
    if isinstance(value, Mapping):
        return dict(value)
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(kind, "model_fields"):
        return dict(value)
    names = getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", None)
    return {name: getattr(value, name) for name in names} if names else None


def records_frame(value: Any) -> pd.DataFrame:
    """One row for each record of a list, or of the list that is a record's only field."""
    import pandas as pd

    fields = record_fields(value)
    if fields is not None:
        only = next(iter(fields.values())) if len(fields) == 1 else None
        value = only if isinstance(only, list) else [value]
    if not isinstance(value, list | tuple):
        raise OpencliError(
            f"The value is a {type(value).__name__}, not a list of records. "
            "Ask with a schema such as list[Invoice]."
        )
    records = zip(value, map(record_fields, value), strict=True)
    rows = [{WRAPPER: item} if row is None else row for item, row in records]
    return columns_frame(rows, pd.RangeIndex(len(rows)))


def columns_frame(rows: list[dict[str, Any]], index: pd.Index[Any]) -> pd.DataFrame:
    """Rows as a frame in which a gap does not turn whole numbers into rounded floats."""
    import pandas as pd

    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        kinds = set(map(type, values))
        with_gaps = kinds in ({int, type(None)}, {bool, type(None)})
        columns[name] = pd.array(values) if with_gaps else pd.Series(values).array
    return pd.DataFrame(columns, index=index)


def _as_draft_7(schema: Any) -> Any:
    """Claude Code does not start if it meets any other keyword. `parse` still checks them all."""
    if isinstance(schema, list):
        return [_as_draft_7(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "prefixItems" in schema:
        rest = schema.get("items", True)
        schema = {**schema, "items": schema["prefixItems"], "additionalItems": rest}
    plain = {}
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS.split():
            plain[key] = _as_draft_7(value)
        elif key in _NAME_SCHEMAS.split():
            plain[key] = {name: _as_draft_7(each) for name, each in value.items()}
        elif key in _HOLD_VALUES.split():
            plain[key] = value
    if not _PORTABLE_PATTERN.fullmatch(plain.get("pattern", "")):
        rule = f"Must match the Python pattern {plain.pop('pattern')}"
        plain["description"] = f"{plain.get('description', '')} {rule}".lstrip()
    return plain


def _resolved(schema: Json, root: Json) -> Json:
    """`schema` with the definition it refers to written in its place."""
    _, _, name = schema.get("$ref", "").partition("#/$defs/")
    if name not in root.get("$defs", ()):
        return schema
    return {**root["$defs"][name], **{key: schema[key] for key in schema if key != "$ref"}}


def _with_references(node: Any, change: Callable[[str], str]) -> Any:
    if isinstance(node, list):
        return [_with_references(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    changed = {key: _with_references(value, change) for key, value in node.items()}
    if isinstance(node.get("$ref"), str):
        changed["$ref"] = change(node["$ref"])
    return changed


def _only_local(reference: str) -> str:
    if not reference.startswith("#"):
        raise OpencliError(f"The schema refers to {reference}. Copy that part into its $defs.")
    return reference


def _has(value: Any, key: str) -> bool:
    return isinstance(value, dict) and key in value


def _at(path: Iterable[object], message: str) -> str:
    place = ".".join(map(str, path))
    return f"{place}: {message}" if place else message
