import subprocess
import sys

import pytest


@pytest.mark.parametrize("before", ["pass", "gc.disable()", "gc.freeze()"])
def test_the_collector_rests_and_is_left_as_it_was(before, folder):
    (folder / "large.py").write_text("import gc; assert not gc.isenabled()")
    script = f"""
import contextlib, gc
from opencli_nb.garbage import import_quickly
{before}
state = lambda: (gc.isenabled(), gc.get_freeze_count() > 1000)
was = state()
import_quickly("large")
with contextlib.suppress(ImportError):
    import_quickly("missing")
assert state() == was
"""
    subprocess.run([sys.executable, "-c", script], check=True)
