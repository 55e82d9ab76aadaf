"""`fedanon export` and `Result.numeric`: every form as numbers that agree with the rows behind them."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedanon import VerificationError, load
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.private_view.files import write_sampled
from fedanon.core.release.analysis import cautions_for, numeric_of
from fedanon.core.release.load import release_from_toml
from fedanon.core.release.manifest import read_manifest
from fedanon.party.tables.read import read_site
from fedanon.scenarios.evaluation.views import joint_view
from tests.support.commands import in_process

COLUMNS = f"""
name = "study"
[columns]
age = {{ role = "quasi", type = "number", min = 18, max = 80, top_coded = true }}
dose = {{ role = "quasi", type = "number", min = 0.1, max = 0.9, step = 0.1 }}
seen = {{ role = "quasi", type = "date", min = "2020-01-01", max = "2021-12-31" }}
arm = {{ role = "quasi", type = "category", values = ["B", "A", "C"] }}
ward = {{ role = "quasi", type = "category", values = {[f"{n:02}" for n in range(33)]} }}
row = {{ role = "sensitive", type = "number", min = 0, max = 200 }}
age_low = {{ role = "sensitive", type = "number", min = 0, max = 90, step = 30 }}
died = {{ role = "sensitive", type = "category", values = ["0", "1"] }}
note = {{ role = "sensitive", type = "category", values = ["=x", "NA"] }}
[view]
insiders = 0
together = [["row", "age_low", "died", "note"]]
"""
ARMS = ["arm=B", "arm=A", "arm=C", "arm=?"]


def exported(folder, view):
    """The numeric table, and the raw rows in its order: `row` is published, so each can be found again."""
    random, size = np.random.default_rng(1), 90
    raw = pd.DataFrame(
        {
            "age": random.integers(18, 90, size),
            "dose": np.where(random.random(size) < 0.1, np.nan, random.integers(1, 10, size) / 10 + 0.05),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 730, size), "D"),
            "arm": random.choice(["A", "B", "C", ""], size, p=[0.5, 0.3, 0.1, 0.1]),
            "ward": random.choice(["01", "02"], size),
            "row": np.arange(size),
            "age_low": random.integers(0, 120, size).clip(0, 90),
            "died": random.integers(0, 2, size),
            "note": random.choice(["=x", "NA"], size),
        }
    )
    release, tables = release_from_toml(COLUMNS + view), {}
    for name, rows in (("a", raw[:50]), ("b", raw[50:])):
        rows.to_csv(folder / "site.csv", index=False, float_format="%.2f")
        tables[name] = read_site(release, folder / "site.csv").view
    table = numeric_of(release, joint_view(release, tables))
    return table, raw.iloc[table["row"].astype(int)].reset_index(drop=True)


@pytest.mark.parametrize(
    "view", ["", "means = false", 'labels = "sets"', 'bounds = "cuts"', 'form = "centroid"', 'form = "permuted"']
)
def test_every_form_gives_numbers_that_fit_the_rows(tmp_path, view):
    table, raw = exported(tmp_path, f"k = 8\n{view}\n")
    assert len(table) == 90 and table["class"].nunique() > 3
    year = raw["seen"].dt.year + (raw["seen"].dt.day_of_year - 0.5) / (365 + raw["seen"].dt.is_leap_year)
    for name, low, truth in (
        ("age", "age_low_", raw["age"]),
        ("dose", "dose_low", raw["dose"]),
        ("seen_year", "seen_year_low", year),
    ):
        known, high = truth.notna(), table[f"{name}_high"]
        assert truth.between(table[low], high)[known].all()
        is_whole = table.get(f"{name}=?", pd.Series(0, table.index)) == 0
        assert table[name].between(table[low], high)[is_whole | table[name].notna()].all()
        assert np.isfinite(table[name][is_whole]).all() and is_whole.any()
    assert np.isinf(table["age_high"][raw["age"] >= 80]).all()
    assert set(table["dose_low"].dropna()) <= {n / 10 for n in range(1, 10)}
    assert np.allclose(table.filter(like="arm=").sum(axis=1), 1)
    assert table["age_low"].tolist() == (raw["age_low"] // 30 * 30 + 15).tolist()
    assert table["died"].tolist() == raw["died"].tolist()
    assert set(table["note"]) == {"'=x", "NA"} and set(table["ward"]) <= {"01", "02", "*", "01|02", "01|?", "02|?"}

    by_class = raw.groupby(table["class"])
    age, share = (
        raw["age"].clip(upper=80).groupby(table["class"]).transform("mean"),
        (raw["arm"] == "A").groupby(table["class"]).transform("mean"),
    )
    width = table["age_high"].clip(upper=80) - table["age_low_"]
    if view in ("", 'labels = "sets"'):
        steps = ((by_class["age"].transform("size") - 1) // 2).clip(upper=8)
        assert ((table["age"] - age).abs() <= width / steps + 1e-9).all()
        assert ((table["arm=A"] - share).abs() <= 1 / steps).all()
    elif "form" in view:
        assert np.allclose(table["age"], age)
        assert (table["dose"] - by_class["dose"].transform("mean")).abs().max() < 1e-9
        assert np.allclose(table["dose=?"], raw["dose"].isna().groupby(table["class"]).transform("mean"))
        assert np.allclose(table["arm=A"], share) == ("permuted" in view)
    else:
        assert np.allclose(table["age"], table["age_low_"] + width / 2)
        assert (table["arm=A"][raw["arm"] == "A"] >= 0.25).all()


def test_a_class_too_small_for_means_is_read_from_its_label(tmp_path):
    table, _ = exported(tmp_path, "k = 2\nmeans = true\n")
    small = table[table.groupby("class")["class"].transform("size") < 5]
    assert len(small) and np.allclose(small["age"], (small["age_low_"] + small["age_high"].clip(upper=80)) / 2)
    assert np.allclose(small[ARMS].sum(axis=1), 1)


def test_a_private_view_is_read_from_its_labels():
    release = release_from_toml("""
        name = "sample"
        [columns]
        age = { role = "quasi", type = "number", min = 20, max = 79 }
        stay = { role = "sensitive", type = "number", min = 0, max = 9 }
        [columns.arm]
        role = "quasi"
        type = "category"
        hierarchy = [["A", "old", "*"], ["C", "new", "*"], ["B", "old", "*"]]
        [view]
        k = 20
        [view.private]
        epsilon = 1.0
        rate = 0.3
        sites_per_person = 1
        levels = { arm = 1 }
        edges = { age = [50], stay = [3] }
    """)
    cells = Cells(release)
    kept = cells.of({"age": np.array([0, 0, 40, 60]), "arm": np.array([0, 0, 1, 3]), "stay": np.array([0, 5, 10, 0])})
    table = numeric_of(release, write_sampled(cells, kept, np.array([2, 1, 1, 1])))
    expected = """class,age,age_low,age_high,age=?,arm=A,arm=C,arm=B,arm=?,stay
        0,34.5,20,49,0,.5,0,.5,0,1
        0,34.5,20,49,0,.5,0,.5,0,1
        0,34.5,20,49,0,.5,0,.5,0,6
        1,64.5,50,79,0,0,1,0,0,
        2,,,,1,0,0,0,1,1"""
    pd.testing.assert_frame_equal(table, pd.read_csv(io.StringIO(expected)), check_dtype=False)
    assert "sample" in cautions_for(release)[0]


def test_columns_that_are_shuffled_apart_are_named():
    apart = release_from_toml(COLUMNS.replace(', "died", "note"', "") + "k = 5\nmeans = true")
    assert cautions_for(apart)[1].startswith("(row, age_low) and (died) and (note) share a row only by chance")


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.mark.parametrize("name", ["linked", "private"])
def test_the_command_writes_the_same_table_as_the_api_for_a_release_of_format_1(stored, name):
    result = load(stored / name)
    assert result.numeric["class"].tolist() == result.view["class"].tolist()
    assert result.numeric["age"].between(result.numeric["age_low"], result.numeric["age_high"]).any()
    for file, read in (("t.csv", pd.read_csv), ("t.parquet", pd.read_parquet)):
        done = in_process("export", stored / name, "--out", stored / file)
        assert done.returncode == 0 and "labels alone" in done.stderr
        pd.testing.assert_frame_equal(read(stored / file), result.numeric)


def test_export_refuses_what_it_cannot_do_and_writes_nothing(stored):
    before = (stored / "north.csv").read_bytes()
    for out, words in (("north.csv", "exists"), ("t.xlsx", ".csv or .parquet"), ("no/t.csv", "cannot be written")):
        done = in_process("export", stored / "linked", "--out", stored / out)
        assert done.returncode == 2 and words in done.stderr
    assert (stored / "north.csv").read_bytes() == before

    result = load(stored / "linked")
    release = read_manifest(result.files["manifest.json"]).release
    with pytest.raises(VerificationError, match="do not fit"):
        numeric_of(release, result.files | {"partition.json": json.dumps({"format": 1, "nodes": [{"class": 0}]})})
    (stored / "linked/view.csv").write_bytes(result.files["view.csv"] + b"\n")
    assert in_process("export", stored / "linked", "--out", stored / "t.csv").returncode == 1
    assert not list(stored.glob("t.*"))
