"""The tables as a Parquet data set, partitioned by month."""

import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from opencli_nb.errors import OpencliError
from opencli_nb.stored import Versioned, read_stored, write_stored

VERSION = 2
SINCE_VERSION_2 = ("turns", "commits")
MARKER = "_opencli-nb.json"  # readers of Parquet pass over names that start with "_"
ROWS_A_GROUP = 100_000


def write_data_set(folder: Path, tables: dict[str, pa.Table]) -> None:
    """An earlier data set there is replaced only once the new one is whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = read_stored(folder / MARKER, Versioned, VERSION)
        if not earlier and any(folder.iterdir()):
            raise OpencliError(f"{folder} holds other files. Name a new or an empty folder.")
        for name in SINCE_VERSION_2:
            if earlier and earlier.version < 2 and (folder / name).exists():
                raise OpencliError(f"{folder / name} is not ours to replace. Move it away first.")
        write_stored(folder / MARKER, Versioned(VERSION))
        with tempfile.TemporaryDirectory(prefix="_draft-", dir=folder) as draft:
            for name, table in tables.items():
                _write_table(Path(draft, name), table)
            for name in tables:
                if (folder / name).exists():
                    shutil.move(folder / name, Path(draft, f"old-{name}"))
                Path(draft, name).rename(folder / name)
    except OSError as error:
        raise OpencliError(f"Cannot write to {folder}: {error.strerror or error}.") from error


def _write_table(folder: Path, table: pa.Table) -> None:
    if "duration" in table.column_names:  # Parquet has no such type
        seconds = pc.divide(table["duration"].cast(pa.int64()), 1e6)
        table = table.set_column(table.column_names.index("duration"), "duration", seconds)
    parts = {folder: table}
    times = [name for name in ("timestamp", "started") if name in table.column_names]
    if times:
        months = pc.floor_temporal(table[times[0]].cast(pa.timestamp("us")), unit="month")
        parts = {
            folder / f"month={month:%Y-%m}": table.filter(pc.equal(months, month))
            for month in months.drop_null().unique().to_pylist()
        }
        if months.null_count or not parts:  # an empty table still needs its columns
            parts[folder / "month=unknown"] = table.filter(months.is_null())
    for path, part in parts.items():
        path.mkdir(parents=True)
        pq.write_table(part, path / "part-0.parquet", ROWS_A_GROUP, compression="zstd")
