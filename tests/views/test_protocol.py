import asyncio
import json

import msgspec
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import inspect

from opencli_nb.chat import protocol as owner
from opencli_nb.conversation.model import Change, Step, Turn
from opencli_nb.conversation.requests import Allow, Deny, Grant, Request
from opencli_nb.errors import OpencliError
from opencli_nb.render.cards import banners_html, card_html
from opencli_nb.render.live import FIRST_LIMIT, LiveThread
from opencli_nb.views import calls, updates
from opencli_nb.views.chat.protocol import ChatCommand
from opencli_nb.views.protocol import FromPage, LastNumber, NumberedUpdate
from opencli_nb.wire.messages import Command, Message, decoded
from scripts.protocol_types import declarations
from tests.waiting import run_async

KINDS = dict.fromkeys([*declarations().classes.values(), *filter(callable, vars(owner).values())])
STRUCTS = [kind for kind in KINDS if isinstance(kind, msgspec.StructMeta)]
MESSAGES = [kind for kind in STRUCTS if issubclass(kind, Message)]
TEXT = st.text(st.characters(exclude_categories=()), max_size=8)  # half an emoji too
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


def values_of(kind):
    match kind:
        case inspect.AnyType():
            return JSON
        case inspect.NoneType():
            return st.none()
        case inspect.BoolType():
            return st.booleans()
        case inspect.IntType():
            return st.integers(0, 2**53)
        case inspect.FloatType():
            return NUMBERS
        case inspect.StrType():
            return st.text(max_size=8)
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
        case inspect.UnionType():
            return st.one_of(*map(values_of, kind.types))
        case inspect.Metadata():
            return values_of(kind.type)
        case inspect.ListType():
            return st.lists(values_of(kind.item_type), max_size=2)
        case inspect.VarTupleType():
            return st.lists(values_of(kind.item_type), max_size=2).map(tuple)
        case inspect.TupleType():
            return st.tuples(*map(values_of, kind.item_types))
        case inspect.DictType():
            return st.dictionaries(values_of(kind.key_type), values_of(kind.value_type), max_size=2)
    return st.builds(kind.cls, **{field.name: values_of(field.type) for field in kind.fields})


def travelled(value):
    return json.loads(json.dumps(msgspec.to_builtins(value)))


@pytest.mark.parametrize("kind", STRUCTS, ids=lambda kind: kind.__name__)
@settings(max_examples=10)
@given(data=st.data())
def test_every_command_reply_and_event_survives_the_trip(kind, data):
    sent = data.draw(values_of(inspect.type_info(kind)))
    assert decoded(travelled(sent), kind) == sent


@st.composite
def nearly_messages(draw):
    kind = draw(st.sampled_from(MESSAGES))
    names = st.sampled_from(["type", *kind.__struct_fields__]) | TEXT
    return {"type": kind.__name__} | draw(st.dictionaries(names, JSON, max_size=3)), kind


@settings(max_examples=300)
@given(nearly_messages() | st.tuples(JSON, st.just(ChatCommand)))
def test_anything_else_gets_the_clear_error(case):
    data, kind = case
    for expected in (kind, ChatCommand, FromPage):
        try:
            assert isinstance(decoded(data, expected), expected)
        except OpencliError as error:
            assert str(error).encode().startswith(b"That message was not understood: ")


def commands_in(html):
    buttons = BeautifulSoup(html, "html.parser").find_all("button")
    expected = ChatCommand | owner.Revert | owner.UndoRevert  # the page wraps these two
    return [decoded(json.loads(button["data-command"]), expected) for button in buttons]


def test_every_button_carries_a_command_that_the_view_takes():
    request = Request(id="r", kind="command", tool="Bash", input={})
    step = Step(id="s", kind="tool", output="x" * (FIRST_LIMIT + 1), request=request)
    changes = [Change(path=name, action="added", reverted=name == "a") for name in "ab"]
    turns = [
        Turn(id="failed", prompt="Go", steps=[step], changes=changes, error="No."),
        Turn(id="queued", prompt="Go", status="queued"),
        Turn(id="unsent", prompt="Go", status="stopped"),
    ]
    html = "".join(part.html for turn in turns for part in LiveThread().draw(turn))
    commands = commands_in(html + banners_html([], ["hooks"]))
    names = "Expand Reconsider Revert SendAgain TakeBack TrustFolder UndoRevert"
    assert {type(command).__name__ for command in commands} == set(names.split())
    assert owner.Revert("failed", ["b"]) in commands


@pytest.mark.parametrize(("kind", "outside"), [("command", False), ("network", True)])
def test_only_a_card_that_warns_of_it_lets_a_step_out_of_the_sandbox(kind, outside):
    request = Request(id="r", kind=kind, tool="Bash", input={}, grants=[Grant("Bash", "ls")])
    decisions = [Allow(outside=outside), Allow(outside=outside, remember=True), Deny()]
    assert commands_in(card_html(request, "/")) == [owner.Answer("r", one) for one in decisions]


@pytest.mark.parametrize("command", [owner.Delete(), owner.SetSecrets([]), owner.Send("Go")])
def test_a_page_can_send_an_owner_only_what_is_listed(command):
    with pytest.raises(OpencliError, match="Invalid value"):
        decoded(travelled(command), ChatCommand)


class Add(Command[int]):
    amount: int


def exchange(*messages, handle=None):
    """All that a page is sent in return."""
    added, sent = [], []

    async def add(command):
        added.append(command.amount)
        return sum(added)

    async def talk():
        server = calls.CallServer(Add, handle or add, sent.append)
        for message in messages:
            await server.receive(message)

    run_async(talk())
    return sent


def call(id, amount=1, **envelope):
    return {"type": "PageCall", "id": id, "command": {"type": "Add", "amount": amount}, **envelope}


def test_a_call_is_served_once_and_its_fate_can_be_asked():
    first, second = ({"type": "Inquire", "id": id} for id in "ab")
    sent = exchange(call("a"), call("a"), first, second, call("b", received=["a"]), first)
    assert [(message["type"], message["id"], message.get("value")) for message in sent] == [
        ("Returned", "a", 1),
        ("Returned", "a", 1),
        ("NeverArrived", "b", None),
        ("Returned", "b", 2),
        ("Raised", "a", None),
    ]


def test_a_bad_message_is_answered_with_its_fault():
    wrong_field, no_envelope = exchange(call("a", "one"), ["Add"])
    assert wrong_field["id"] == "a"
    assert "Expected `int`, got `str` - at `$.amount`" in wrong_field["error"]
    assert "Expected `object`, got `array`" in no_envelope["error"]


def test_a_reply_of_another_type_than_declared_does_not_reach_the_page():
    (outcome,) = exchange(call("a"), handle=lambda _: asyncio.sleep(0, "one"))
    assert outcome["type"] == "Raised"


def test_changes_go_out_in_numbered_batches_and_the_last_number_is_repeated(monkeypatch):
    monkeypatch.setattr(updates, "QUIET_SECONDS", 0.05)
    changes = []

    class Changed(NumberedUpdate):
        what: str

    def collect():
        what = "".join(changes)
        changes.clear()
        return Changed(what) if what else None

    async def watch():
        sent = asyncio.Queue()
        feed = updates.Updates(sent.put_nowait, collect)
        for number, batch in enumerate(["ab", "cde"], 1):
            for change in batch:
                changes.append(change)
                feed.schedule()
            assert await sent.get() == Changed(batch, number=number)
        feed.flush()
        assert await sent.get() == LastNumber(2)

    run_async(watch())
