from opencli_nb.file_changes.ledgers import read_ledger
from tests.formats.test_chats_version_2 import SAMPLES


def test_both_versions_of_a_running_turn_hold_the_same():
    (first,) = map(read_ledger, SAMPLES.glob("2/cut-off/unfinished/*.json"))
    (second,) = map(read_ledger, SAMPLES.glob("3/unfinished/*.json"))
    assert (first.version, second.version) == (1, 2)
    assert sorted(second.findings.look.whole()) == ["out/", "out/new.csv", "stock.csv"]
    assert second.findings.look.whole() == first.findings.look.whole()
    assert second.findings.found == first.findings.found
