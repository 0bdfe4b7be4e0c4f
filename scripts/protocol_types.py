"""Write protocol.d.ts, which declares the structs and unions of each protocol.py in views/.

`make lint` runs this before `tsc`, so the JavaScript is checked against today's Python.
"""

import importlib
import json
import types
from pathlib import Path

import msgspec
from msgspec import inspect

from opencli_nb.wire.messages import Command, reply_type

ROOT = Path(__file__).parent.parent


class Declarations:
    def __init__(self):
        self.classes = {}  # by name
        self.lines = []
        self.replies = []

    def add_union(self, name, union):
        self.lines.append(f"type {name} = {self.written(inspect.type_info(union))};")

    def written(self, kind, *, from_page=False):
        """A type as TypeScript writes it. A page may leave out a field that has a default."""

        def inner(part):
            return self.written(part, from_page=from_page)

        match kind:
            case inspect.AnyType():
                return "any"
            case inspect.NoneType():
                return "null"
            case inspect.BoolType():
                return "boolean"
            case inspect.IntType() | inspect.FloatType():
                return "number"
            case inspect.StrType():
                return "string"
            case inspect.Metadata():
                return inner(kind.type)
            case inspect.LiteralType():
                return " | ".join(map(json.dumps, kind.values))
            case inspect.UnionType():
                return " | ".join(map(inner, kind.types))
            case inspect.CollectionType():
                return f"({inner(kind.item_type)})[]"
            case inspect.TupleType():
                return f"[{', '.join(map(inner, kind.item_types))}]"
            case inspect.DictType():
                return f"Record<{inner(kind.key_type)}, {inner(kind.value_type)}>"
            case inspect.DataclassType():
                fields = (f"{field.name}: {inner(field.type)}" for field in kind.fields)
                return f"{{ {', '.join(fields)} }}"
            case inspect.NamedTupleType() | inspect.StructType():
                return self.declared(kind, from_page)
        raise TypeError(f"A page cannot be sent {kind}.")

    def declared(self, kind, from_page):
        name = kind.cls.__name__
        if name in self.classes:
            if self.classes[name] is not kind.cls:
                raise TypeError(f"{kind.cls} and {self.classes[name]} share a name.")
            return name
        self.classes[name] = kind.cls
        is_command = issubclass(kind.cls, Command)
        from_page = from_page or is_command
        is_tuple = isinstance(kind, inspect.NamedTupleType) or kind.array_like
        may_omit = not is_tuple and (from_page or kind.cls.__struct_config__.omit_defaults)
        fields = []
        if not is_tuple and kind.tag:
            fields.append(f"{kind.tag_field}: {json.dumps(kind.tag)}")
        for field in kind.fields:
            mark = "?" if may_omit and not field.required else ""
            value = self.written(field.type, from_page=from_page)
            fields.append(f"{field.encode_name}{mark}: {value}")
        brackets = "[{}]" if is_tuple else "{{ {} }}"
        self.lines.append(f"type {name} = {brackets.format(', '.join(fields))};")
        if is_command:
            reply = self.written(inspect.type_info(reply_type(kind.cls)))
            self.replies.append(f"{name}: {reply}")
        return name

    def text(self):
        lines = [*self.lines, f"type Replies = {{ {', '.join(self.replies)} }};"]
        return "declare namespace Protocol {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def protocol_modules():
    for file in [
        *sorted(ROOT.glob("opencli_nb/views/**/protocol.py")),
        ROOT / "opencli_nb/cells/protocol.py",
        ROOT / "opencli_nb/notebook/protocol.py",
    ]:
        yield importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))


def declarations():
    found = Declarations()
    unions = {}
    for module in protocol_modules():
        for name, value in vars(module).items():
            if isinstance(value, types.UnionType):
                unions[name] = value
            elif isinstance(value, msgspec.StructMeta) and value.__module__ == module.__name__:
                found.written(inspect.type_info(value))
    for name, union in unions.items():
        found.add_union(name, union)
    return found


if __name__ == "__main__":
    (ROOT / "scripts/protocol.d.ts").write_text(declarations().text())
