"""Version 2 of a Parquet data set."""

import shutil
from pathlib import Path

import pandas as pd

import opencli_nb as oc


def test_it_is_read_alike_and_replaced(log, tmp_path):
    path = shutil.copytree(Path(__file__).parent / "2/parquet", tmp_path / "data")
    before = {table.name: pd.read_parquet(table) for table in path.glob("[!_]*")}
    assert before["turns"][["prompt", "outcome"]].values.tolist() == [["Add tax", "done"]]
    assert before["commits"][["repo", "message"]].values.tolist() == [["/work/shop", "Tax"]]

    log.turn("Later").commit("Later too")
    oc.to_parquet(path)
    assert pd.read_parquet(path / "commits").message.tolist() == ["Later too"]
    for name in ("turns", "commits"):
        now = pd.read_parquet(path / name).dtypes.astype(str)
        assert set(before[name].dtypes.astype(str).items()) <= set(now.items())
