"""What a kernel keeps of its cells' outputs, for a page that comes later."""

ADDRESS = "opencli-nb:cell-runs"


def kept_runs(kernel):
    metadata = {ADDRESS: {"has_widgets": True}}
    request = kernel.client.session.msg("kernel_info_request", {}, metadata=metadata)
    kernel.client.shell_channel.send(request)
    (answer,) = kernel.until(lambda: kernel.sent("comm_msg", request["header"]["msg_id"]))
    return {run["cell_id"]: run for run in answer["data"]["runs"]}


def test_only_the_newest_outputs_of_a_chats_latest_run_are_kept(each_kernel):
    kernel = each_kernel
    kernel.run("import opencli_nb as oc\ndisplay(oc.Chat())", cell_id="rerun")
    kernel.run("print('No chat')", cell_id="rerun")
    flood = "display(oc.Chat())\nfor digit in '12345':\n    print(digit * 1_500_000, flush=True)"
    kernel.run(flood, cell_id="flood")
    runs = kept_runs(kernel)
    assert list(runs) == ["flood"]
    run = runs["flood"]
    assert run["ended"] and run["source"] == flood
    assert [output["kind"] for output in run["outputs"][:2]] == ["display_data"] * 2
    printed = "".join(output["content"]["text"] for output in run["outputs"][2:])
    assert [line[0] for line in printed.split()] == ["4", "5"]
