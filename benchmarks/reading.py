"""Read one site's CSV, beside pyarrow's bare read of the same file. Each read is a new process.

python -m benchmarks.reading [--rows 1000000 10000000] [--person] [--quoted] [--long-ids] [--repeat 3]

The two reads take turns, and each figure is the median over those pairs.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fedanon.core.release.load import release_from_toml
from fedanon.party.tables.read import read_site

BATCH = 500_000
PERSON = '[person]\nid = "patient"\nscope = "federation"\nconfirm = []\norder_by = "admitted"\n'
RELEASE = """
name = "reading"
view.k = 10
columns.age = { role = "quasi", type = "number", min = 0, max = 90, top_coded = true }
columns.sex = { role = "quasi", type = "category", values = ["Female", "Male"] }
columns.zip = { role = "quasi", type = "category", hierarchy = "builtin:us-zip-v1", finest = 2 }
columns.height = { role = "quasi", type = "number", min = 100, max = 220, step = 5 }
columns.admitted = { role = "quasi", type = "date", min = 2015-01-01, max = 2024-12-31, unit = "month" }
columns.diagnosis = { role = "sensitive", type = "category", hierarchy = "builtin:icd10-2019" }
"""


def write_table(path: Path, rows: int, quoted: bool, long_ids: bool = False) -> None:
    """Ten columns, of which the release reads six. There are about three rows for each patient."""
    rng = np.random.default_rng(0)
    codes = release_from_toml(RELEASE).columns["diagnosis"].domain.values[::4]  # type: ignore[union-attr]
    choices = {
        "age": np.arange(100),
        "sex": ["Female", "Male"],
        "zip": [f"{number:05}" for number in range(1000, 31_000, 7)],
        "height": np.arange(1400, 2000) / 10,
        "admitted": np.arange("2015-01-01", "2025-01-01", dtype="datetime64[D]"),
        "diagnosis": list(codes),
        "ward": ["Cardiology", "General medicine", "Intensive care", "Surgery"],
    }
    patients = rows // 3 + 1
    digits = rng.bytes(16 * patients).hex().encode() if long_ids else b""
    ids = (
        pa.array(np.frombuffer(digits, "S32")).cast(pa.string()) if long_ids else pa.array(np.arange(patients) + 10**7)
    )
    options = {"quoting_style": "needed" if quoted else "none", "include_header": False}
    with path.open("wb") as file:
        file.write(",".join(["patient", "stay", *choices, "cost\n"]).encode())
        for start in range(0, rows, BATCH):
            count = min(BATCH, rows - start)
            columns = {"patient": ids.take(rng.integers(patients, size=count)), "stay": np.arange(count) + start}
            columns |= {
                name: pa.array(some).take(rng.integers(len(some), size=count)) for name, some in choices.items()
            }
            columns["cost"] = rng.integers(10**7, size=count) / 100
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(**options))


def measure(path: Path, text: str | None) -> tuple[float, float, float]:
    """Seconds, seconds of CPU and peak megabytes, for fedanon with a release's text, or for pyarrow without."""
    release = release_from_toml(text) if text else None
    start, cpu_start = time.perf_counter(), time.process_time()
    if release:
        read_site(release, path)
    else:
        pyarrow.csv.read_csv(path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--person", action="store_true", help="also keep one row per patient")
    parser.add_argument("--quoted", action="store_true", help="put every text in quotes")
    parser.add_argument("--long-ids", action="store_true", help="ids of 32 hexadecimal digits, in place of 8 decimal")
    parser.add_argument("--repeat", type=int, default=3, help="pairs of reads")
    arguments = parser.parse_args()
    texts, spawn = (None, RELEASE + PERSON * arguments.person), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for rows in arguments.rows:
            path = Path(folder) / "site.csv"
            pool.submit(write_table, path, rows, arguments.quoted, arguments.long_ids).result()
            pairs = [[pool.submit(measure, path, text).result() for text in texts] for _ in range(arguments.repeat)]
            print(f"{rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB")
            print("            pyarrow   fedanon  ratio  (least to most)")
            for name, (bare, ours) in zip(("seconds", "CPU s", "peak MB"), np.array(pairs).T, strict=True):
                least, ratio, most = np.quantile(ours / bare, [0, 0.5, 1])
                medians = f"{np.median(bare):9.1f} {np.median(ours):9.1f}"
                print(f"{name:9} {medians} {ratio:6.2f}  ({least:.2f} to {most:.2f})")


if __name__ == "__main__":
    main()
