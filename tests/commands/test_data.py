"""Whole views through `fedanon simulate`."""

import csv
import json
import random

import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import pytest

from fedanon.core.release.load import load_release
from fedanon.party.tables.read import read_site
from tests.support.commands import in_process, site_options
from tests.support.releases import PERSON, column
from tests.support.samples import as_csv, labels
from tests.support.shared import EICU, TIGHT, judge, needs_shared, release_text, split

AGE = column('type = "number"; min = 0; max = 90', "age")
DIAGNOSIS = column('type = "category"; values = ["E11.9", "I10", "J45.0"]; missing = ["UNK"]', "dx", "sensitive")


def simulate(folder, tables, view, rows, out="out", mapping=""):
    """Deals the rows to two sites. Returns the finished command and the view's rows, if there is a view."""
    release = folder / "r.toml"
    release.write_text(f'name = "t"\n{tables}\n[view]\n{view}\ninsiders = 0\nrandomness = 0\n')
    sites = []
    for at, name in enumerate("ab"):
        (folder / f"{name}.csv").write_text(as_csv([("id", "age", "dx"), *rows[at::2]]))
        (folder / f"{name}.toml").write_text(f'source = "{name}.csv"\n{mapping}')
        sites += ["--site", f"{name}={folder}/{name}.toml"]
    done = in_process("simulate", release, *sites, "--out", folder / out)
    assert (folder / out).exists() == (done.returncode == 0)
    return done, None if done.returncode else list(csv.DictReader((folder / out / "view.csv").read_text().splitlines()))


def people(ages, diagnoses=("I10",)):
    return [(f"p{at}", age, diagnoses[at % len(diagnoses)]) for at, age in enumerate(ages)]


@pytest.mark.parametrize(
    ("tables", "view", "rows"),
    [
        (PERSON + AGE, "k = 5", [("p", age, "I10") for age in range(30, 40)]),
        (AGE + DIAGNOSIS, "k = 3\nl = 3", people([30] * 6, ["E11.9", "E119", "e11.9"])),
        (AGE + DIAGNOSIS, "k = 3\nl = 2", people([30] * 6, ["I10", "UNK", ""])),
        (AGE, "k = 50", people(range(40))),
        (AGE + DIAGNOSIS, "k = 3\nl = 3", people(range(40), ["E11.9", "I10"])),
    ],
    ids=["visits of one patient", "spellings of one code", "missing values", "too few persons", "too few values"],
)
def test_what_cannot_be_met_is_refused(tmp_path, tables, view, rows):
    done, _ = simulate(tmp_path, tables, view, rows)
    assert done.returncode == 3, done.stderr
    assert "error:" in done.stderr


def test_labels_are_true_and_a_missing_age_hides_in_a_class(tmp_path):
    rows = people([age for age in (29, 30, 39, 40) for _ in range(4)] + [""], ["E11.9", "I10"])
    _, view = simulate(tmp_path, AGE + DIAGNOSIS, "k = 4\nl = 2", rows)
    shown = sorted(row["age"] for row in view)
    assert sorted(set(shown)) == ["29", "30", "39", "[40, 47]|?"]
    assert sorted(map(shown.count, set(shown))) == [4, 4, 4, 5]
    assert [label.endswith("|?") for label in shown] == [shown.count(label) == 5 for label in shown]
    assert all(len({row["dx"] for row in view if row["age"] == label}) == 2 for label in shown)


def test_the_order_of_rows_leaves_no_trace(tmp_path):
    rows = people(range(20, 60), ["E11.9", "I10", "J45.0"])
    for out, some in (("sorted", rows), ("shuffled", random.Random(0).sample(rows, len(rows)))):
        assert len(simulate(tmp_path, AGE + DIAGNOSIS, "k = 4\nl = 2", some, out)[1]) == 40
    for name in ("view.csv", "partition.json", "opened.jsonl"):
        assert (tmp_path / "sorted" / name).read_bytes() == (tmp_path / "shuffled" / name).read_bytes()


@pytest.mark.parametrize(
    ("tables", "view", "rows", "message"),
    [
        (PERSON + AGE, "k = 2", [("", 30, "")] * 6, "is blank"),
        (
            AGE + DIAGNOSIS,
            "k = 2",
            people([30, 31], ["E11.8", "I10"]),
            'a.csv row 2, dx: "E11.8" is not a declared value.',
        ),
        (AGE, "k = 1", people([30]), "view.k"),
    ],
)
def test_bad_input_is_exit_2(tmp_path, tables, view, rows, message):
    done, _ = simulate(tmp_path, tables, view, rows)
    assert done.returncode == 2 and message in done.stderr


def test_a_site_with_no_rows_and_one_with_an_empty_column(tmp_path):
    rows = [row for person in people([""] * 4) for row in (person, ())]
    done, _ = simulate(tmp_path, AGE + DIAGNOSIS, "k = 4", rows)
    assert done.returncode == 2 and "b.csv: has no rows" in done.stderr
    done, view = simulate(tmp_path, AGE + DIAGNOSIS, "k = 4", rows, mapping="allow_empty = true")
    assert [row["age"] for row in view] == ["?"] * 4
    assert "every value is missing" in done.stderr


def test_dates_and_builtins_make_a_view_that_verifies(tmp_path):
    tables = column('type = "date"; min = 2015-01-01; max = 2015-12-31; unit = "month"', "age")
    tables += column('type = "category"; hierarchy = "builtin:icd10-2019"; finest = 1', "dx", "sensitive")
    rows = people(["2015-01-13", "31 Jan 2015", "2015-11-01", "20151231"], ["e119", "I10"])
    _, view = simulate(tmp_path, tables, "k = 2\nl = 2", rows)
    assert {(row["age"], row["dx"]) for row in view} == {
        (months, code) for months in ("2015-01", "[2015-11, 2015-12]") for code in ("E11", "I10")
    }
    assert in_process("verify", tmp_path / "out").returncode == 0


@needs_shared
@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("kinds", ["excel postgres duckdb", "parquet spark csv"])
def test_real_stays_give_one_view_from_any_source(tmp_path, store, kinds, plain_view):
    release, sites, expected = plain_view
    pairs = zip(sites.items(), kinds.split(), strict=True)
    arguments = [f"--site={name}={saved(path, kind, tmp_path, store)}" for (name, path), kind in pairs]
    done = in_process("simulate", release, *arguments, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/view.csv").read_bytes() == expected


@needs_shared
@pytest.mark.xdist_group("engines")
@pytest.mark.parametrize("kind", ["excel", "parquet", "sqlite", "duckdb", "postgres"])
def test_real_stays_give_one_table_from_any_source(tmp_path, store, kind, plain_view):
    release, path = load_release(plain_view[0]), plain_view[1]["b"]
    plain, other = (read_site(release, source).view for source in (path, saved(path, kind, tmp_path, store)))
    assert (other.ids.tolist(), labels(release, other)) == (plain.ids.tolist(), labels(release, plain))


def saved(path, kind, folder, store):
    """The SOURCE of a CSV file's rows in another form."""
    table = pyarrow.csv.read_csv(path)
    if kind == "excel":
        pd.read_csv(path).to_excel(source := folder / "site.xlsx")
    elif kind == "parquet":
        pyarrow.parquet.write_table(table, source := folder / "site.parquet")
    else:
        source = path if kind == "csv" else store(kind, table.take(list(reversed(range(len(table))))))
    return source


@pytest.fixture(scope="module")
def plain_view(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eicu")
    (release := folder / "r.toml").write_text(release_text("eicu") + TIGHT + "randomness = 0\n")
    sites = split(EICU, folder / "sites", 3, "hospitalid")
    in_process("simulate", release, *site_options(sites), "--out", folder / "out")
    verdict = judge(release, folder / "out", sites)
    assert (verdict["faults"], verdict["persons"]) == ([], 1841), json.dumps(verdict)
    return release, sites, (folder / "out/view.csv").read_bytes()
