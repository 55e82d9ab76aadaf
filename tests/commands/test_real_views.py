"""Views of real data through the real command, held to an independent judge."""

import re

import numpy as np
import pytest

from benchmarks import shapes
from benchmarks.clear import grown
from fedanon.core.release.load import load_release
from fedanon.party.tables.read import read_site
from tests.support.central import Central
from tests.support.commands import fedanon, site_options
from tests.support.shared import ADULT, EICU, TIGHT, judge, needs_shared, release_text, split

pytestmark = needs_shared


def released(folder, name, view, sites):
    """The release file and the output folder. Persons are not linked, and Adult has three seats, which are quicker."""
    release, out = folder / "release.toml", folder / "out"
    columns = re.sub(r"\[person\].*?\n\n", "", release_text(name).split("[view]")[0], flags=re.DOTALL)
    release.write_text(f"{columns}[view]\n{view}\n")
    fedanon("simulate", release, *site_options(sites), "--out", out, *["--no-checked"] * (name == "adult"))
    return release, out


@pytest.mark.parametrize(
    ("view", "most"),
    [
        ("k = 10\ninsiders = 0", 0.047),
        ("k = 10\nl = 3\ninsiders = 0", 0.07),  # fresh coins; the next tests have the usual loss
        ("k = 10\ninsiders = 1", 0.066),
        ('k = 10\ninsiders = 0\nlabels = "sets"', 0.032),
    ],
)
def test_adult(tmp_path, view, most):
    sites = split(ADULT, tmp_path, 3)
    release, out = released(tmp_path, "adult", view, sites)
    verdict = judge(release, out, sites)
    assert verdict["faults"] == []
    assert verdict["persons"] == 30162
    assert verdict["loss"] <= most
    fedanon("verify", out)


def test_the_command_usually_loses_little_of_adult_under_l(tmp_path):
    losses = []
    for folder in (tmp_path / name for name in "abc"):
        sites = split(ADULT, folder, 3)
        losses.append(judge(*released(folder, "adult", "k = 10\nl = 3\ninsiders = 0", sites), sites)["loss"])
    assert np.median(losses) <= 0.053


def test_the_coins_cost_adult_little_detail(tmp_path):
    release, codes = shapes.adult(ADULT.parents[1], tmp_path)
    diverse, tables = shapes.variant(release, l=3, insiders=0, layer=False), shapes.dealt(codes, (1 / 3,) * 3, 0)
    assert np.median([grown(diverse, tables, seed)[0].loss for seed in range(5)]) <= 0.051


@pytest.mark.parametrize(
    ("count", "view"),
    [
        (3, f"k = 5\nl = 2\n{TIGHT}"),
        (2, 'k = 5\nl = 1.25\ndiversity = "frequency"\nbounds = "cuts"'),
        (20, 'k = 5\nl = 3\nlabels = "sets"\nbounds = "cuts"'),
    ],
)
def test_eicu(tmp_path, count, view):
    sites = split(EICU, tmp_path, count, "hospitalid")
    release, out = released(tmp_path, "eicu", view, sites)
    verdict = judge(release, out, sites)
    assert verdict["faults"] == []
    assert verdict["classes"] > 50
    fedanon("verify", out)


def test_adult_equals_the_central_view_however_it_is_spread(tmp_path):
    views = []
    for count, column in ((2, None), (5, "age")):
        folder = tmp_path / str(count)
        path, out = released(
            folder, "adult", "k = 50\nl = 3\ninsiders = 0\nrandomness = 0", split(ADULT, folder, count, column)
        )
        views.append((out / "view.csv").read_bytes())
    release = load_release(path)
    table = read_site(release, ADULT).view
    rows = np.column_stack([*(table.codes[c.name] for c in (*release.quasi, *release.sensitive)), 0 * table.counts])
    assert views[0] == views[1] == Central(release, np.repeat(rows, table.counts, axis=0)).csv()
