import pytest

from opencli_nb import places
from tests.attempts import each_runs
from tests.kernels import WIDGET

KEY = "sk-ant-api03-" + "Zx9Qw" * 19 + "AA"


@pytest.fixture
def kernel(kept_kernel):
    kept_kernel.run("%load_ext opencli_nb")
    return kept_kernel


def test_with_no_page_the_cell_has_one_masked_output_and_can_be_found_again(kernel, model):
    each_runs(model, "echo made > new.txt", f"The key is {KEY}")
    cell = f'%%claude_attempts -n 2 --check "echo {KEY}" --into tries\nUse {KEY} {{as}} $is'
    run = kernel.start(cell, attended=False)
    assert kernel.finish(run)["status"] == "ok"
    (output,) = kernel.outputs(run)
    assert WIDGET not in output and KEY not in str(output)
    assert output["text/html"].count("Passed") == 2 and "{as} $is" in output["text/html"]
    kernel.run("import opencli_nb as oc")
    run = kernel.start("display(tries.frame, tries[0].check, oc.kept_attempts(), [tries])")
    assert kernel.finish(run)["status"] == "ok" and KEY[:24] not in str(kernel.outputs(run))
    kernel.run("%claude_attempts --into again")
    assert kernel.run("print(again.id == tries.id, again[1].apply())") == "True Applied new.txt."


def test_an_interrupt_stops_them_and_keeps_the_variable(kernel, model):
    each_runs(model, "touch began; sleep 600")
    run = kernel.start("%%claude_attempts -n 1 --into tries\nTry")
    kernel.until(lambda: list(places.copies_home().glob("*/*/began")))
    kernel.interrupt()
    assert kernel.finish(run)["ename"] == "KeyboardInterrupt"
    assert kernel.run("print(tries[0].status)") == "stopped"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("%%claude_attempts -n many\nTry", "-n takes a number"),
        ("%%claude_attempts --model haiku\nTry", "Did you mean --models?"),
        ("%%claude_attempts -n 2\n ", "There is no task"),
        ("%claude_attempts", "No attempts are kept"),
    ],
)
def test_a_bad_line_is_refused(kernel, code, words):
    assert words in kernel.finish(kernel.start(code))["evalue"]
