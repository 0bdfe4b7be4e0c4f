import datetime
import enum
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict

import jsonschema
import msgspec
import pydantic
import pytest

import opencli_nb as oc
from opencli_nb.testing import Reply, tool_use
from opencli_nb.values.schemas import Schema, records_frame


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    title: str
    count: int | None = None


class Tagged(TypedDict):
    tag: Literal["a", "b"]
    note: NotRequired[str]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Invoice(pydantic.BaseModel):
    due: datetime.date
    colour: Colour
    lines: list[Line]
    span: tuple[int, Annotated[str, pydantic.Field(pattern=r"(?i)^A\:?$")]]
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]


class Tree(pydantic.BaseModel):
    children: list["Tree"]


class Point(msgspec.Struct):
    x: int


INVOICE = {
    "due": "2026-01-02",
    "colour": "red",
    "lines": [{"title": "tea"}],
    "span": [1, "a"],
    "pet": {"kind": "dog"},
}
NESTED_LISTS = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "array",
    "items": {"$ref": "#"},
}
CASES = [
    (Line, {"title": "tea", "count": 2}, Line("tea", 2)),
    (Tagged, {"tag": "a"}, {"tag": "a"}),
    (Invoice, INVOICE, Invoice(**INVOICE)),
    (Tree, {"children": [{"children": []}]}, Tree(children=[Tree(children=[])])),
    (Point, {"x": 1}, Point(1)),
    (list[Line], {"value": [{"title": "tea"}]}, [Line("tea")]),
    (list[Tagged], {"value": [{"tag": "b"}]}, [{"tag": "b"}]),
    (Cat | Dog, {"value": {"kind": "cat"}}, Cat(kind="cat")),
    (int | None, {"value": None}, None),
    (bool, {"value": False}, False),
    (dict[str, int], {"a": 1}, {"a": 1}),
    ({"properties": {"n": {"type": "integer"}}}, {"n": 1}, {"n": 1}),
    (NESTED_LISTS, {"value": [[], [[]]]}, [[], [[]]]),
]


@pytest.mark.parametrize(("wanted", "answer", "value"), CASES)
def test_an_answer_becomes_the_type_that_was_asked_for(wanted, answer, value):
    schema = Schema(wanted)
    assert schema.json_schema["type"] == "object"
    jsonschema.Draft7Validator(schema.json_schema).validate(answer)
    assert schema.parse(answer) == value


@pytest.mark.parametrize(
    ("wanted", "answer", "message"),
    [
        (Line, None, "no value"),
        (int | None, {}, "no value"),
        (Line, {"count": 1}, "title: Field required"),
        (Tagged, {"tag": "c"}, "tag"),
        (list[Line], {"value": [{"title": 1}]}, r"0\.title"),
        (NESTED_LISTS, {"value": [[1]]}, r"0\.0: 1 is not of type"),
        ({"type": "string", "format": "date"}, {"value": "soon"}, "not a 'date'"),
    ],
)
def test_a_missing_or_invalid_value_is_an_error(wanted, answer, message):
    with pytest.raises(oc.OpencliError, match=message):
        Schema(wanted).parse(answer)


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("Line", "not a type"),
        ([Line], "not a type"),
        (Line("tea"), "Got a Line object"),
        (type("Plain", (), {}), "cannot be described as JSON"),
        ({"name": str}, "not JSON"),
        ({"name": "string"}, "would accept anything"),
        ({"type": "text"}, "not a valid JSON Schema"),
        ({"$ref": "other.json"}, "refers to other.json"),
    ],
)
def test_a_bad_schema_is_refused(wanted, message):
    with pytest.raises(oc.OpencliError, match=message):
        Schema(wanted)


@pytest.mark.parametrize(
    ("pattern", "portable"),
    [
        (r"^[A-Z]{2}-\d+(?:\.\d{1,2})?$", True),
        (r"a*+", False),
        (r"a\Z", False),
        ("a{,2}", False),
    ],
)
def test_a_pattern_that_javascript_would_refuse_is_described_instead(pattern, portable):
    sent = Schema({"type": "string", "pattern": pattern}).json_schema["properties"]["value"]
    assert pattern in sent["pattern" if portable else "description"]


def test_records_become_a_frame():
    frame = records_frame({"lines": [Line("tea", 2**60 + 1), Line("jam")]})
    assert frame["title"].tolist() == ["tea", "jam"]
    assert frame["count"][0] == 2**60 + 1
    assert list(Schema(list[Line]).frame([]).columns) == ["title", "count"]
    with pytest.raises(oc.OpencliError, match="not a list of records"):
        records_frame("tea")


@pytest.mark.parametrize("case", [2, 3, 6, 8, 12])
def test_claude_code_takes_the_schema(model, folder, case):
    wanted, answer, value = CASES[case]
    model.add(Reply(tool_use("StructuredOutput", **answer)))
    assert oc.Chat().ask("Go", schema=wanted).value == value


def test_an_invalid_value_is_retried_and_a_missing_one_raises(model, folder):
    model.add(
        Reply(tool_use("StructuredOutput", value=[{"count": 1}])),
        Reply(tool_use("StructuredOutput", value=[{"title": "tea", "count": 1}])),
        Reply(tool_use("StructuredOutput", value=[])),
        Reply("I would rather not.", times=20),
    )
    chat = oc.Chat()
    frame = chat.ask("Go", schema=list[Line]).frame()
    assert frame.to_dict("records") == [{"title": "tea", "count": 1}]
    assert list(chat.ask("None", schema=list[Line]).frame().columns) == ["title", "count"]
    with pytest.raises(oc.AgentError, match="no value"):
        chat.ask("Again", schema=list[Line])


def test_fields_may_have_any_name(model, folder):
    names = ["Total amount", "größe", "a/b", "x" * 65]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names}
    turn = oc.Chat().ask("Go", schema=schema)
    assert list(turn.value) == list(turn.frame().columns) == names

    @dataclass
    class Shoe:
        größe: int

    model.add(Reply(tool_use("StructuredOutput", value={"größe": 42})))
    assert oc.map(["a boot"], "What size is {value}?", schema=Shoe)["größe"].tolist() == [42]


@pytest.mark.parametrize("required", [True, False])
def test_a_typed_dict_keeps_a_key_that_is_not_ascii(required):
    key = f"größe {required}"  # made now, so that nothing else has encoded it
    shoe = TypedDict("Shoe", {key: int}, total=required)
    answer = {"value": {f"größe {required}": 42}}
    assert Schema(shoe).parse(answer) == answer["value"]


@pytest.mark.parametrize("kind", [RuntimeError, SystemExit])
def test_whatever_a_validator_raises_fails_only_its_turn(chat, kind):
    def refuse(number):
        raise kind("no good")

    with pytest.raises(oc.AgentError, match="no good") as error:
        chat.ask("Count", schema=Annotated[int, pydantic.AfterValidator(refuse)])
    assert isinstance(error.value.__cause__, kind)
    assert chat.ask("Go on").text == "OK."


def even_numbers(seen):
    def even(number):
        seen.append(number)
        if number % 2:
            raise ValueError(f"{number} is odd")
        return number

    return Annotated[int, pydantic.AfterValidator(even)]


def answers(*values):
    return [Reply(tool_use("StructuredOutput", value=value)) for value in values]


@pytest.mark.parametrize("detached", [False, True])
def test_the_agent_corrects_what_a_validator_refuses(model, folder, detached):
    seen = []
    model.add(*answers(1, 3, 4))
    turn = oc.Chat(detached=detached).ask("Count", schema=even_numbers(seen))
    assert (turn.value, seen, turn.denied) == (4, [1, 3, 4], [])
    assert "3 is odd" in model.requests[-1].history
    assert [step.status for step in turn.record.steps if step.tool] == ["denied", "denied", "done"]


def test_a_row_is_corrected_too_but_not_for_ever(model, folder):
    model.add(*answers(1, 3, 5, 7, 9, 2))
    with pytest.warns(UserWarning, match="1 of 2 rows have no result.*7 is odd"):
        rows = oc.map(["a", "b"], "Count {value}", schema=even_numbers([]), concurrency=1)
    assert rows.value[1] == 2
