"""A scripted model that plans as Claude Code tells a real one to."""

import json
import re

from opencli_nb.testing import Reply, tool_use

PLAN = "1. **Convert** the files"


def planner(request):
    """Writes the plan file and puts it to the user. Once that is approved, it writes done.txt."""
    if "approved your plan" in request.newest_turn or "I approve" in request.newest_turn:
        return Reply(tool_use("Write", file_path="done.txt", content="x"))
    files = re.findall(r"/[^\s\"]+/plans/[\w-]+\.md", json.dumps(request.body["messages"]))
    if request.last_tool == "Write" and "/plans/" in request.newest_turn:
        return Reply(tool_use("ExitPlanMode"))
    if "Shorter" in request.newest_turn:
        return Reply(tool_use("Write", file_path=files[-1], content="Just convert"))
    if files and not request.last_tool:
        return Reply(tool_use("Write", file_path=files[-1], content=PLAN))
    return None
