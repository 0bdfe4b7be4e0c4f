"""A plain value that a JSON Schema accepts, for requests that no script answers."""

import math
from typing import Any

from opencli_nb.conversation.model import Json

_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "email": "someone@example.com",
    "uri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def example(schema: Json, root: Json | None = None, inside: tuple[str, ...] = ()) -> Any:
    """Lists get one item and objects every property, except where a type holds itself.

    A `pattern` is not followed: script a reply for such a schema.
    """
    root = root or schema
    if reference := schema.get("$ref"):
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        return example(target, root, (*inside, reference))
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    nested = len(set(inside)) < len(inside)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example(choices[-1 if nested else 0], root, inside)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            properties = schema.get("properties", {})
            names = schema.get("required", []) if nested else properties
            return {name: example(properties.get(name, {}), root, inside) for name in names}
        case "array":
            size = min(max(schema.get("minItems", 0), not nested), schema.get("maxItems", math.inf))
            items = schema.get("prefixItems") or [schema.get("items", {})] * size
            return [example(item, root, inside) for item in items]
        case "string":
            padded = "scripted".ljust(schema.get("minLength", 0), ".")
            return _FORMATS.get(schema.get("format", ""), padded[: schema.get("maxLength")])
        case "integer":
            return math.ceil(_number(schema))
        case "number":
            return _number(schema)
        case "boolean":
            return True
    return None


def _number(schema: Json) -> float:
    low = max(schema.get(key, -math.inf) for key in ("minimum", "exclusiveMinimum"))
    high = min(schema.get(key, math.inf) for key in ("maximum", "exclusiveMaximum"))
    if math.isfinite(high - low):
        return float(low + high) / 2
    return float(min(max(1, low + 1), high - 1))
