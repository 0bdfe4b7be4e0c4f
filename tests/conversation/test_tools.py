import msgspec
import pytest

from opencli_nb.conversation.model import Step
from opencli_nb.conversation.requests import Request
from opencli_nb.conversation.tools import ToolCall


@pytest.mark.parametrize(
    ("tool", "arguments", "kind", "paths", "command"),
    [
        ("Write", {"file_path": "a.py", "content": "x"}, "edit", ["a.py"], ""),
        ("NotebookEdit", {"notebook_path": "a.ipynb"}, "edit", ["a.ipynb"], ""),
        ("Edit", {"file_path": 3}, "edit", [], ""),
        ("Grep", {"pattern": "x", "path": "src"}, "read", ["src"], ""),
        ("Bash", {"command": "ls src"}, "command", [], "ls src"),
        ("Monitor", {"command": "tail -f log"}, "command", [], "tail -f log"),
        ("mcp__kernel__run_python", {"code": "1"}, "kernel-run", [], ""),
        ("mcp__kernel__list_variables", {}, "kernel-look", [], ""),
        ("mcp__python__load", {"path": "a.csv"}, "function", [], ""),
        ("mcp__shell__Bash", {"command": "ls"}, "connector", [], ""),
        ("NotYetInvented", {"file_path": "a.py"}, "other", [], ""),
    ],
)
def test_a_call_tells_its_kind_paths_and_command(tool, arguments, kind, paths, command):
    call = ToolCall(tool, arguments)
    assert (call.kind, call.paths, call.command) == (kind, paths, command)


def test_steps_and_requests_offer_their_call_without_storing_it():
    arguments = {"file_path": "a.py"}
    step = Step(id="1", kind="tool", tool="Edit", input=arguments)
    request = Request(id="2", kind="edit", tool="Edit", input=arguments)
    for value in (step, request):
        assert value.call.paths == ["a.py"]
        assert set(msgspec.to_builtins(value)) == {"id", "kind", "tool", "input"}
