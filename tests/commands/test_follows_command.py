"""Follow-ups through the commands and the API, of views that this version and version 0.1.0 made."""

import csv
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedanon import InputError, RefusedError, VerificationError, load, simulate, verify
from fedanon.core.release.load import load_release
from fedanon.party.books.budget import Budget
from fedanon.party.books.ledger import Ledger
from fedanon.party.outputs.sides import forecast
from fedanon.scenarios.federation.state import DATASET, home_of
from tests.support.commands import in_process
from tests.support.series_world import OUTCOME, QUASI, column, random_row
from tests.test_stored import sources

PERSON = '[person]\nid = "id"\nscope = "federation"\nconfirm = []\n'
LAB = column("lab", more="l = 2")
ROTTERDAM = Path(__file__).parents[3] / "shared/data/survival/rotterdam.csv"


def release(folder, name, columns, follows=None, k=5):
    view = f"[view]\nk = {k}\n" + (f'follows = "{follows}"\n' if follows else "")
    (folder / f"{name}.toml").write_text(f'name = "{name}"\n{PERSON}{columns}{view}')
    return folder / f"{name}.toml"


def frames(persons):
    everyone = pd.DataFrame([random_row(np.random.default_rng(n)) | {"id": f"P{n * 7}"} for n in range(persons)])
    return {site: everyone[everyone.index % 3 == place] for place, site in enumerate(("east", "north", "west"))}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """In the second year P0 has withdrawn, and there are sixty new persons."""
    folder = tmp_path_factory.mktemp("series")
    simulate(release(folder, "first", QUASI + OUTCOME), frames(150), out=folder / "first", state=folder / "state")
    for site, frame in frames(210).items():
        frame.to_csv(folder / f"{site}.csv", index=False)
        (folder / f"{site}.toml").write_text(f'source = "{site}.csv"\nwithdrawn = "withdrawn.txt"\n')
    (folder / "withdrawn.txt").write_text("P0\n")
    sites = {site: folder / f"{site}.toml" for site in frames(3)}
    second = release(folder, "second", QUASI + OUTCOME + LAB, "first")
    simulate(second, sites, out=folder / "second", state=folder / "state", classes=folder / "classes")
    return folder


def test_a_follow_up_holds_everyone_and_reads_nothing_of_who_has_withdrawn(series):
    first, second = load(series / "first"), load(series / "second")
    assert second.view[first.view.columns][:150].equals(first.view) and len(second.view) == 210
    assert (second.view.lab == "?").sum() == 1 and not second.manifest["notes"].get("overrides")
    listed = pd.concat(map(pd.read_csv, (series / "classes").glob("*.csv")))["class"].value_counts()
    assert sorted((second.view["class"].value_counts() - listed).tolist())[-2:] == [0, 1]
    assert "The series reveals" in second.files["report.html"].decode()
    assert in_process("export", series / "second", "--out", series / "numbers.csv").returncode == 0
    assert pd.read_csv(series / "numbers.csv").lab_group.notna().all()


def test_verify_takes_a_folder_alone_or_the_series(series):
    assert any("give both folders" in line for line in verify(series / "second").unchecked)
    done = in_process("verify", series / "second", series / "first")
    assert done.returncode == 0 and "first, second are one series" in done.stdout
    with pytest.raises(VerificationError, match="does not follow"):
        verify([series / "second", series / "second"])


def test_plan_and_check_know_a_follow_up(series):
    plan = " ".join(in_process("plan", series / "second.toml").stdout.split())
    assert "Copied as published: age, zone, outcome. Added: lab." in plan
    assert in_process("check", series / "second.toml", series / "east.csv").returncode == 0


def test_an_officer_is_told_beforehand_of_an_older_view(series):
    state = home_of(series / "state", "east").state

    def foreseen(follows):
        asked = load_release(release(series, "third", QUASI + OUTCOME + LAB, follows))
        return forecast(asked, sorted(frames(3)), Ledger(state, DATASET), Budget(state, DATASET, 1, 0))

    [older] = foreseen("first")
    assert older.refuses and "its series has a later view" in older.text and not foreseen("second")


def test_the_wrong_view_is_refused_before_any_data_is_read(series, tmp_path):
    columns = QUASI + OUTCOME + LAB
    unreadable = {site: pd.DataFrame({"other": [1]}) for site in frames(3)}
    with pytest.raises(RefusedError, match="its series has a later view"):
        simulate(release(series, "older", columns, "first"), unreadable, state=series / "state")
    with pytest.raises(RefusedError, match="not in this data set's ledger"):
        simulate(release(series, "foreign", columns, "second"), unreadable, state=tmp_path / "state")
    with pytest.raises(InputError, match=r"view\.k: is 6"):
        simulate(release(series, "coarser", columns, "second", k=6), unreadable, state=series / "state")
    copy, changed = shutil.copytree(series / "second", tmp_path / "copy"), release(tmp_path, "changed", columns, "copy")
    (copy / "manifest.json").write_bytes((copy / "manifest.json").read_bytes() + b"\n")
    with pytest.raises(RefusedError, match="none of this site's own copies"):
        simulate(changed, unreadable, state=series / "state")
    (copy / "view.csv").write_text("class\n")
    with pytest.raises(InputError, match=r"view\.csv is missing or has changed"):
        simulate(changed, unreadable, state=series / "state")


def test_a_view_of_the_first_version_is_followed_while_its_rows_are_unchanged(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    for path in sources(tmp_path).values():
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)
        frame.assign(lab=frame.index % 5).to_csv(path, index=False)
    text = (tmp_path / "linked.toml").read_text().partition("[statistics]")[0] + 'follows = "linked"\n' + LAB
    (tmp_path / "later.toml").write_text(text.replace("[view]", "confirm = []\n[view]"))
    west = sources(tmp_path)["west"]
    with west.open(newline="") as file, (tmp_path / "less.csv").open("w", newline="") as less:
        csv.writer(less).writerows(list(csv.reader(file))[:-20])
    with pytest.raises(RefusedError, match=r"version 0\.1\.0 made that view"):
        simulate(tmp_path / "later.toml", sources(tmp_path) | {"west": tmp_path / "less.csv"}, state=tmp_path / "state")
    later = simulate(tmp_path / "later.toml", sources(tmp_path), out=tmp_path / "later", state=tmp_path / "state")
    first = load(tmp_path / "linked").view
    assert later.view[first.columns].equals(first) and (later.view.lab != "?").all()
    verify([tmp_path / "linked", tmp_path / "later"])


@pytest.mark.skipif(not ROTTERDAM.exists(), reason="the Rotterdam cohort is not here")
def test_rotterdam_gains_recurrence_at_most_classes(tmp_path):
    everyone, text = pd.read_csv(ROTTERDAM), (ROTTERDAM.parents[2] / "releases/rotterdam.toml").read_text()
    site_of = np.random.default_rng(1).choice(3, len(everyone), p=[0.62, 0.29, 0.09])
    sites = {f"site{number}": everyone[site_of == number] for number in range(3)}
    first = simulate(text, sites, out=tmp_path / "first", state=tmp_path / "state").view
    recur = 'recur = { role = "sensitive", type = "category", values = ["0", "1"], l = 2 }\n\n[view]'
    text = text.replace("\n[view]", recur) + f"follows = '{tmp_path / 'first'}'\n"
    second = simulate(text, sites, out=tmp_path / "second", state=tmp_path / "state").view
    assert len(first) == len(everyone) and second[first.columns].equals(first)
    assert (second.recur == "1").sum() == everyone.recur.sum()
    classes_in_group = second.groupby("recur_group")["class"].nunique()
    print("at the class:", (classes_in_group == 1).sum() / first["class"].nunique())
    assert (classes_in_group == 1).sum() >= 0.8 * first["class"].nunique()
    verify([tmp_path / "first", tmp_path / "second"])
