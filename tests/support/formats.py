"""One Arrow table, saved in each kind of file that a site may have."""

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

FILES = ["csv", "xlsx", "parquet", "int96", "sav", "zsav", "dta", "xpt"]


def saved(folder, kind, table, **options):
    """The path of the file. Where a format has no zones or long integers, it gets text, as an export would."""
    path = folder / f"site.{kind}"
    if kind == "csv":
        pyarrow.csv.write_csv(table, path)
    elif kind in ("parquet", "int96"):
        old = kind == "int96"
        pyarrow.parquet.write_table(table, path, use_deprecated_int96_timestamps=old, store_schema=not old)
    elif kind == "xlsx":
        _frame(table).to_excel(path, index=False)
    else:
        pyreadstat = pytest.importorskip("pyreadstat", reason="the readstat extra is not installed")
        writer = {"xpt": "xport", "zsav": "sav"}.get(kind, kind)
        options |= {"compress": True} if kind == "zsav" else {}
        getattr(pyreadstat, f"write_{writer}")(_frame(table), str(path), **options)
    return str(path)


def _frame(table):
    def held(column):
        is_long = column.type == pa.int64() and any(abs(one or 0) >= 10**15 for one in column.to_pylist())
        return column.cast(pa.string()) if is_long or getattr(column.type, "tz", None) else column

    return pd.DataFrame({name: held(table[name]).to_pylist() for name in table.column_names})
