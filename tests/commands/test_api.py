"""The Python API, from inside a running event loop as in a notebook."""

import asyncio
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedanon
from fedanon._api import _source
from fedanon.core.release.load import release_from_toml
from tests.support.federation import Federation, write_patients
from tests.support.releases import DIAGNOSES, STATISTICS, STUDY


def test_every_public_name_is_there_and_documented():
    page = (Path(__file__).parents[2] / "docs/researcher/commands.md").read_text()
    for name in fedanon.__all__:
        assert getattr(fedanon, name).__name__ == name and f"`{name}" in page


def test_simulate_takes_frames_inside_a_running_loop(tmp_path):
    north, south = pd.read_csv(write_patients(tmp_path / "north.csv")), write_patients(tmp_path / "south.csv")
    before = north.copy()

    async def cell():
        return fedanon.simulate(STUDY, {"north": north, "south": south}, budget=np.int64(3))

    result = asyncio.run(cell())
    assert north.equals(before) and result.statistics == {}
    assert list(result.view.columns) == ["class", "age", "sex", "diagnosis"] and len(result.view) == 80
    assert result.view.groupby("class").size().min() >= 10
    result.save(tmp_path / "out")
    assert fedanon.verify(tmp_path / "out").sites == ("north", "south")
    assert fedanon.load(tmp_path / "out").view.equals(result.view)

    north.loc[3, "sex"] = "X"
    with pytest.raises(fedanon.InputError, match=r'north: .*"X"'):
        fedanon.simulate(STUDY, {"north": north, "south": south})
    with pytest.raises(fedanon.InputError, match="a DataFrame, a path"):
        fedanon.simulate(STUDY, {"north": [1], "south": south})


@pytest.mark.parametrize("budget", ["3", 0, float("nan")])
def test_a_budget_must_be_a_number(budget):
    with pytest.raises(fedanon.InputError, match="budget must be"):
        fedanon.simulate(STUDY, {}, budget=budget)


def test_only_the_releases_columns_of_a_frame_reach_the_disk(tmp_path):
    frame = pd.DataFrame({"Age": [30], "surname": ["Müller"], "number": ["X123"]}).set_index("number")
    written = pd.read_parquet(_source(release_from_toml(STUDY), "north", frame, tmp_path / "north.parquet"))
    assert written.dropna(axis=1).to_dict("list") == {"Age": [30]}


def test_launch_returns_tables_inside_a_running_loop(tmp_path):
    federation = Federation(tmp_path)

    async def cell():
        with pytest.raises(fedanon.InputError, match="not a site"):
            fedanon.launch(tmp_path / "hub", STUDY, sites=["north", "south", "east"])
        with pytest.raises(fedanon.InputError, match="wait must be"):
            fedanon.launch(tmp_path / "hub", STUDY, wait="5")
        return fedanon.launch(tmp_path / "hub", STUDY + STATISTICS, out=tmp_path / "out")

    result = federation.test(lambda: asyncio.to_thread(asyncio.run, cell()))
    counts = result.statistics["by_diagnosis"]
    assert list(counts["diagnosis"]) == [*DIAGNOSES, "?"] and abs(counts["value"].sum() - 120) < 60
    assert fedanon.verify(tmp_path / "out", federation.roster.fingerprint).name == result.name == "study"
