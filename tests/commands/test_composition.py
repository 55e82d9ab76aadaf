"""Linking and the ledger through `fedanon simulate`, judged against the sites' own files."""

import csv
import json

import pytest

from fedanon.scenarios.hospitals import write_demo
from tests.support.commands import fedanon, site_options
from tests.support.shared import EICU, TIGHT, judge, needs_shared, release_text, split


def simulate(release, sites, out, *options):
    done = fedanon("simulate", release, "--out", out, *options, *site_options(sites), code=None)
    assert out.exists() == (done.returncode == 0)
    return done


def write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return path


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def overlapping(folder, every):
    """Every so-manyth person is at all three sites, with other values and another spelling of the id at two."""
    stays, sites = read(EICU), {name: [] for name in "abc"}
    number = {person: index for index, person in enumerate(dict.fromkeys(stay["uniquepid"] for stay in stays))}
    for row, stay in enumerate(stays):
        home, person = number[stay["uniquepid"]] // 3 % 3, stay["uniquepid"]
        sites["abc"[home]].append(stay)
        for step in (1, 2) if number[person] % every == 0 else ():
            other = stays[(row + 700 * step) % len(stays)]
            sites["abc"[(home + step) % 3]].append(other | {"uniquepid": f" {person} "})
    return {name: write(folder / f"{name}.csv", rows) for name, rows in sites.items()}


@needs_shared
@pytest.mark.parametrize("layout", ["three sites", "two sites", "a third shared", "all shared"])
def test_real_stays_become_persons(tmp_path, layout):
    (release := tmp_path / "eicu.toml").write_text(release_text("eicu") + TIGHT)
    sites = {
        "three sites": lambda: split(EICU, tmp_path, 3, "hospitalid"),
        "two sites": lambda: split(EICU, tmp_path, 2),
        "a third shared": lambda: overlapping(tmp_path, 3),
        "all shared": lambda: overlapping(tmp_path, 1),
    }[layout]()
    done = simulate(release, sites, tmp_path / "out")
    assert done.returncode == 0, done.stderr
    verdict = judge(release, tmp_path / "out", sites)
    print(verdict)
    assert verdict["faults"] == [] and verdict["persons"] == 1841 and verdict["classes"] > 20
    assert layout != "three sites" or verdict["loss"] <= 0.14
    fedanon("verify", tmp_path / "out")


@pytest.fixture
def hospitals(tmp_path):
    release, sites = write_demo(tmp_path, 300)
    release.write_text(release.read_text().partition("[columns.days]")[0])
    return release, sites


def test_a_site_cannot_read_off_another_sites_diagnosis_of_its_patient(tmp_path, hospitals):
    release, _ = hospitals
    release.write_text(release.read_text().replace("k = 5\nl = 3", "k = 2\nl = 2"))
    held = {"a": {"P": "HIV"}, "b": {"P": "Influenza", "Q": "Asthma", "R": "Stroke"}}
    same = {"age": 40, "birth_date": "1984-05-06", "sex": "Male", "zip": "02101"}
    sites = {
        name: write(tmp_path / f"{name}.csv", [same | {"patient_id": p, "diagnosis": d} for p, d in own.items()])
        for name, own in held.items()
    }
    done = simulate(release, sites, tmp_path / "out")
    assert done.returncode == 3 and "insiders = 1" in done.stderr


def test_a_month_of_releases_with_state(tmp_path, hospitals):
    release, sites = hospitals
    text, state = release.read_text(), ("--state", tmp_path / "state")

    def attempt(name, view="k = 5"):
        release.write_text(text.replace("k = 5", view))
        return simulate(release, sites, tmp_path / name, *state)

    assert attempt("impossible", "k = 5000").returncode == 3
    assert attempt("first").returncode == attempt("again").returncode == 0
    for name in ("view.csv", "partition.json", "opened.jsonl"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "again" / name).read_bytes()
    finer = attempt("finer", "k = 4")
    assert finer.returncode == 3 and "Ways forward" in finer.stderr

    rows = {name: read(path) for name, path in sites.items()}
    write(sites["south"], [rows["south"][0] | {"age": "1"}, *rows["south"][1:]])
    changed = attempt("changed")
    assert changed.returncode == 3 and "rows have changed" in changed.stderr

    for name, own in rows.items():
        arrivals = [row | {"patient_id": f"{name}-{number}"} for number, row in enumerate(own[:20])]
        write(sites[name], [*own, *arrivals, *(rows["central"] if name == "north" else [])])
    assert attempt("new", 'k = 5\npersons = "new"').returncode == 0
    assert len(read(tmp_path / "new/view.csv")) == 60
    assert not json.loads((tmp_path / "new/manifest.json").read_text())["notes"].get("overrides")


def test_blank_ids_stop_their_site(tmp_path, hospitals):
    release, sites = hospitals
    rows = read(sites["north"])
    write(sites["north"], [*(row | {"patient_id": " "} for row in rows[:3]), *rows[3:]])
    done = simulate(release, sites, tmp_path / "out")
    assert done.returncode == 2 and "north" in done.stderr and "blank" in done.stderr
