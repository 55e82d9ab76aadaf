"""`simulate --classes`, and an outside judge of a view whose sensitive columns are apart."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from tests.support.commands import in_process, site_options
from tests.support.releases import COLUMNS, DIAGNOSES, PERSON, column, private_text
from tests.support.shared import judge, needs_shared

STAY = column('type = "number"; min = 0; max = 30', "stay", "sensitive")
RELEASE = f"{COLUMNS}{STAY}[view]\nk = 5\nl = 2\ntogether = []\n"


def write_sites(folder, release):
    rng, sites = np.random.default_rng(1), {name: folder / f"{name}.csv" for name in "abc"}
    for path in sites.values():
        values = {"id": 600, "age": 40, "sex": ["F", "M"], "diagnosis": DIAGNOSES, "stay": 3}
        pd.DataFrame({name: rng.choice(own, 150) for name, own in values.items()}).to_csv(path, index=False)
    (folder / "release.toml").write_text(release)
    return sites


def simulate(folder, sites, classes="classes"):
    places = ("--out", folder / "out", "--classes", folder / classes)
    return in_process("simulate", folder / "release.toml", *site_options(sites), *places)


@needs_shared
@pytest.mark.parametrize("person", ["", PERSON])
def test_a_judge_that_has_only_the_listed_classes_finds_no_fault(tmp_path, person):
    sites = write_sites(tmp_path, RELEASE + person)
    assert (done := simulate(tmp_path, sites)).returncode == 0, done.stderr
    assert in_process("verify", tmp_path / "out").returncode == 0
    (tmp_path / "out/partition.json").unlink()
    verdict = judge(tmp_path / "release.toml", tmp_path / "out", sites, tmp_path / "classes")
    assert verdict["faults"] == [] and verdict["classes"] > 3


def test_rows_are_counted_before_a_sites_filter_and_only_the_owner_reads_them(tmp_path):
    sites = write_sites(tmp_path, RELEASE)
    (tmp_path / "a.toml").write_text('source = "a.csv"\nwhere = { sex = ["F"] }\n')
    assert (done := simulate(tmp_path, sites | {"a": tmp_path / "a.toml"})).returncode == 0, done.stderr
    listed = {name: pd.read_csv(tmp_path / f"classes/{name}.csv") for name in sites}
    assert listed["a"]["row"].tolist() == pd.read_csv(sites["a"]).query("sex == 'F'").index.tolist()
    assert sorted(pd.concat(listed.values())["class"]) == pd.read_csv(tmp_path / "out/view.csv")["class"].tolist()
    assert (tmp_path / "classes").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("release", "classes", "cause"),
    [
        (RELEASE, "out/classes", "as secret as the data"),
        (RELEASE, ".", "cannot be inside"),
        (RELEASE, "a.csv", "Choose another --classes"),
        (private_text(), "classes", "made by cuts"),
    ],
    ids=["in the release", "around it", "taken", "private view"],
)
def test_classes_that_cannot_be_written_are_refused_first(tmp_path, release, classes, cause):
    done = simulate(tmp_path, write_sites(tmp_path, release), classes)
    assert done.returncode == 2 and cause in done.stderr and not (tmp_path / "out").exists()


def test_a_database_has_no_rows_to_list(tmp_path):
    sites = write_sites(tmp_path, RELEASE)
    with sqlite3.connect(tmp_path / "a.db") as database:
        pd.read_csv(sites["a"]).to_sql("patients", database, index=False)
    database.close()
    done = simulate(tmp_path, sites | {"a": tmp_path / "a.db"})
    assert done.returncode == 2 and "Export it to a file" in done.stderr and not (tmp_path / "out").exists()


def test_a_site_whose_stored_rows_replaced_its_file_is_named_and_not_listed(tmp_path):
    sites, state = write_sites(tmp_path, RELEASE), tmp_path / "state"
    command = ("simulate", tmp_path / "release.toml", *site_options(sites), "--state", state)
    assert in_process(*command, "--out", tmp_path / "lost").returncode == 0
    with sqlite3.connect(state / "members/a/state/views.sqlite") as database:
        database.execute("UPDATE views SET state = 'started'")
    database.close()
    pd.read_csv(sites["b"])[:100].to_csv(sites["b"], index=False)
    done = in_process(*command, "--out", tmp_path / "out", "--classes", tmp_path / "classes")
    assert done.returncode == 0 and "b: --classes has no b.csv" in done.stderr and "no a.csv" not in done.stderr
    assert sorted(path.name for path in (tmp_path / "classes").iterdir()) == ["a.csv", "c.csv"]
