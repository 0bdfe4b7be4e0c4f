from pathlib import Path

import pytest

import opencli_nb as oc
from opencli_nb.agent.discovery import find_claude
from opencli_nb.files import home_expanded

TYPO = "~no-such-user/a.html"
CALLS = {
    "export to": lambda: oc.export("abc", TYPO),
    "export from": lambda: oc.export(TYPO),
    "catalog": lambda: oc.Catalog(TYPO),
    "parquet": lambda: oc.Catalog().to_parquet(TYPO),
    "secrets": lambda: oc.Chat(secrets=[Path(TYPO)]),
    "inputs": lambda: oc.Chat(record="run", inputs=[TYPO]),
    "notebook duty": lambda: oc.Duty("a", notebook=TYPO, folder=".", schedule="daily").save(),
    "claude setting": lambda: find_claude(TYPO),
}


@pytest.mark.parametrize("call", CALLS)
def test_it_is_refused_by_name(call, folder):
    with pytest.raises(oc.OpencliError, match="~no-such-user"):
        CALLS[call]()


def test_a_file_may_have_such_a_name(folder, home):
    (folder / "~draft").touch()
    assert home_expanded("~draft") == Path("~draft")
    assert home_expanded("~/a") == home / "a"
