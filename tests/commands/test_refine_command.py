"""Refinements through the commands, the API and the console's form."""

import tarfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from werkzeug.datastructures import MultiDict

from fedanon import load, simulate, verify
from fedanon._console.composer.table import Earlier, ViewPart
from fedanon._console.fields import Sheet
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.dictionary import load_dictionary
from fedanon.scenarios.attacks.stage import Stage
from tests.support.commands import in_process
from tests.support.shared import ADULT, needs_shared, release_text, split
from tests.test_stored import sources


def test_a_view_of_the_first_version_is_refined(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as tar:
        tar.extractall(tmp_path, filter="data")
    first, path, out = load(tmp_path / "linked"), tmp_path / "finer.toml", tmp_path / "finer"
    text = (tmp_path / "linked.toml").read_text().partition("[statistics]")[0] + 'follows = "linked"\nrefine = true\n'
    k = first.manifest["release"]["view"]["k"]
    path.write_text(text.replace("[view]", "confirm = []\n[view]").replace(f"k = {k}", "k = 2"))
    assert "hide among fewer others" in " ".join(in_process("plan", path).stdout.split())
    assert in_process("check", path, sources(tmp_path)["west"]).returncode == 0
    finer = simulate(path, sources(tmp_path), out=out, state=tmp_path / "state", classes=tmp_path / "classes")
    sizes = finer.view["class"].value_counts()
    assert len(finer.view) == len(first.view) and len(sizes) > first.view["class"].nunique()
    listed = pd.concat(map(pd.read_csv, (tmp_path / "classes").glob("*.csv")))["class"].value_counts()
    assert (listed[sizes.index] >= sizes).all()  # a shared patient is listed at each site
    assert any("earlier columns' rules" in line for line in verify([tmp_path / "linked", out]).unchecked)
    exported = in_process("export", out, "--out", tmp_path / "numbers.csv")
    assert "Since a refinement" in " ".join((exported.stdout + exported.stderr).split())
    assert pd.read_csv(tmp_path / "numbers.csv").diagnosis_group.nunique() == first.view["class"].nunique()


@pytest.mark.parametrize(
    ("typed", "view"),
    [({"view.refine": "on", "view.finer_k": "10"}, {"k": 10, "refine": True}), ({}, {"k": 50, "refine": False})],
)
def test_the_form_refines_only_when_it_is_asked_to(tmp_path, typed, view):
    (path := tmp_path / "columns.toml").write_text("[columns]\nage = { type = 'number', min = 0, max = 99 }\n")
    document = {"columns": {"age": {"role": "quasi"}}, "view": {"k": 50, "refine": True, "follows": "releases/a"}}
    earlier = Earlier(SimpleNamespace(folder="b", name="b", time="2027-01-01"), document)
    typed = MultiDict(typed | {"view.kind": "follow-up", "view.follows": "releases/b", "view.k": "7"})
    part = ViewPart(load_dictionary(path), [earlier], typed)
    assert part.document(Sheet(part.fields(), typed))["view"] == view | {"follows": "releases/b"}


@needs_shared
def test_adult_refined_from_100_to_10_loses_little_more_than_a_fresh_view(tmp_path):
    """A fresh one loses a little over 0.045."""
    stage = Stage.read(release_from_toml(release_text("adult")), split(ADULT, tmp_path, 2))
    first = stage.with_view(k=100).joint(tmp_path / "state")
    assert first.loss > 0.1 and stage.following(first, refine=True).joint(tmp_path / "state", first).loss <= 1.2 * 0.045
