import pytest

from opencli_nb.briefing.connector_tools import only_reads, sort_tools
from opencli_nb.conversation.details import Connector, ConnectorTool

READ_ONLY = {"readOnly": True}


@pytest.mark.parametrize(
    "name",
    ["list_events", "gmail_search_messages", "getIssue", "read-email", "get_commit", "fetch"],
)
def test_a_tool_reads_only_if_name_and_annotation_agree(name):
    assert only_reads(name, READ_ONLY)
    assert not only_reads(name, {})
    assert not only_reads(name, {"readOnly": False})
    assert not only_reads(name, {"readOnly": True, "destructive": True})


@pytest.mark.parametrize(
    "name",
    [
        "send_mail",
        "forwardMessage",
        "mark_as_read",
        "get_or_create_page",
        "search_and_post",
        "list_delete",
        "run_query",
        "read_url",
        "frobnicate",
        "",
    ],
)
def test_a_name_that_acts_or_says_nothing_outweighs_the_annotation(name):
    assert not only_reads(name, READ_ONLY)


def test_fetching_from_the_open_world_could_carry_data_out():
    assert not only_reads("fetch", {"readOnly": True, "openWorld": True})


def test_servers_that_did_not_connect_and_names_spelled_alike_are_left_out():
    tools = [
        ConnectorTool("get.mail", READ_ONLY),
        ConnectorTool("get_mail"),
        ConnectorTool("list", READ_ONLY),
    ]
    tools = sort_tools(
        [Connector("claude.ai Mail", "connected", tools=tools), Connector("slow", "pending")]
    )
    assert tools.reading == {"mcp__claude_ai_Mail__list"}
    assert tools.others == {"mcp__claude_ai_Mail__get_mail", "mcp__slow"}
    assert tools.unavailable == ["slow"]
