"""A large site's layer and the order of supply, through `simulate`, `verify` and a policy."""

import json

import numpy as np
import pandas as pd
import pytest

from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.release.load import load_release, release_from_toml
from fedanon.party.node.policy import Policy
from tests.support.commands import in_process, site_options
from tests.support.federation import Federation, write_patients
from tests.support.releases import COLUMNS, DIAGNOSES, PERSON
from tests.support.shared import judge, needs_shared

RELEASE = f"{COLUMNS}[view]\nk = 5\nl = 2\n"
LINKED = f"layer = true\n{PERSON}"


def simulate(folder, release, large, out="out", more=()):
    """Three sites, of which one has most persons. Returns their files, and how the command ended."""
    rng, sites = np.random.default_rng(1), {name: folder / f"{name}.csv" for name in "abc"}
    for name, path in sites.items():
        size, values = 700 if name == large else 60, {"age": 20, "sex": ["F", "M"], "diagnosis": DIAGNOSES}
        table = {name: rng.choice(own, size) for name, own in values.items()}
        pd.DataFrame({"id": rng.choice(3000, size, replace=False), **table}).to_csv(path, index=False)
    (folder / "release.toml").write_text(release)
    return sites, in_process("simulate", folder / "release.toml", *site_options(sites), "--out", folder / out, *more)


def has_layer(out):
    return "layer" in json.loads((out / "partition.json").read_text())["nodes"][0]


@needs_shared
@pytest.mark.parametrize(("person", "large"), [("layer = true\n", "b"), (LINKED, "a")])
def test_an_outside_judge_finds_no_fault_in_a_layered_view(tmp_path, person, large):
    sites, done = simulate(tmp_path, RELEASE + person, large, more=("--classes", tmp_path / "classes"))
    assert done.returncode == 0, done.stderr
    assert has_layer(tmp_path / "out") and in_process("verify", tmp_path / "out").returncode == 0
    # The judge refuses a key that it does not know, and the rules that it checks are the same without this one.
    (tmp_path / "release.toml").write_text(RELEASE + person.replace("layer = true", ""))
    assert judge(tmp_path / "release.toml", tmp_path / "out", sites, tmp_path / "classes")["faults"] == []


def test_a_linked_site_gets_a_layer_only_if_it_supplies_first_and_a_repeat_gives_the_same(tmp_path):
    assert simulate(tmp_path, RELEASE + LINKED, "c", "by-name")[1].returncode == 0
    assert not has_layer(tmp_path / "by-name")
    for out in ("named", "again"):
        sites, done = simulate(
            tmp_path, f'{RELEASE}supply = ["c"]\n{LINKED}', "c", out, ("--state", tmp_path / "state")
        )
        assert done.returncode == 0, done.stderr
    assert has_layer(tmp_path / "named") and in_process("verify", tmp_path / "named").returncode == 0
    assert (tmp_path / "named/view.csv").read_bytes() == (tmp_path / "again/view.csv").read_bytes()
    supplied = pd.concat(pd.read_csv(sites[name]) for name in "cab").drop_duplicates("id")
    assert sorted(pd.read_csv(tmp_path / "named/view.csv")["diagnosis"]) == sorted(supplied["diagnosis"])


def test_with_linking_a_layer_shows_a_small_site_which_patients_the_large_one_holds(tmp_path):
    """A stated limit. Both sites hold the same values, and b only compares its rows with the shared layer."""
    rng, codes = np.random.default_rng(1), [f"d{number}" for number in range(50)]
    values = {"age": 20, "sex": ["F", "M"], "diagnosis": codes}
    rows = pd.DataFrame({"id": rng.permutation(820), **{name: rng.choice(own, 820) for name, own in values.items()}})
    sites = {name: tmp_path / f"{name}.csv" for name in "abc"}
    for path, own in zip(sites.values(), (rows[:700], rows[640:760], rows[760:]), strict=True):
        own.to_csv(path, index=False)

    def unmatched(name, options):
        """By patient of b, whether no class outside the own layer has their age, sex and diagnosis."""
        (path := tmp_path / f"{name}.toml").write_text(RELEASE.replace(str(DIAGNOSES), str(codes)) + options + PERSON)
        assert in_process("simulate", path, *site_options(sites), "--out", tmp_path / name).returncode == 0
        view = read_view(load_release(path), {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()})
        table, own = pd.read_csv(tmp_path / name / "view.csv"), rows[640:760]
        class_of = table["class"].to_numpy() - table["class"].min()
        fits = (own["diagnosis"].to_numpy()[:, None] == table["diagnosis"].to_numpy()) & ~view.in_layer[class_of]
        for closure, position in zip(view.closures, (own["age"], own["sex"] == "M"), strict=True):
            (first, last), position = closure.hull, position.to_numpy()[:, None]
            fits &= (first[class_of] <= position) & (position <= last[class_of])
        return ~fits.any(axis=1)

    at_both, only_at_b = np.split(unmatched("layered", "layer = true\n"), 2)
    assert at_both.mean() > 0.3 and not only_at_b.any()
    assert not unmatched("plain", "").any()
    for name, warns in (("layered", True), ("plain", False)):
        plan = " ".join(in_process("plan", tmp_path / f"{name}.toml").stdout.split())
        for text in (plan, (tmp_path / name / "report.html").read_text("utf-8")):
            assert ("is also the large site" in text) == warns


@pytest.mark.parametrize(
    ("keys", "policy", "is_layered"),
    [
        ("", {"scopes": ["site"], "shares_patients": True}, False),
        ("layer = true", {"scopes": ["site"], "shares_patients": True}, False),
        ('[person]\nid = "id"\nscope = "site"', {"person": "id"}, False),
        ("", {"shares_patients": False}, True),
    ],
)
def test_no_layer_is_made_unasked_where_a_patient_may_be_at_two_sites(tmp_path, keys, policy, is_layered):
    """Such a patient would be in a class of each layer."""
    federation = Federation(tmp_path, ("north", "south"), least_k=5, **policy)
    write_patients(federation.sources["north"], 300)
    files = federation.test(lambda: federation.release(RELEASE + keys))
    assert (b'"layer"' in files["partition.json"]) == is_layered


def test_an_order_that_names_no_site_is_refused(tmp_path):
    _, done = simulate(tmp_path, f'{RELEASE}supply = ["d"]\n{PERSON}', "a")
    assert done.returncode and "view.supply names 'd'" in done.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "allow_layer", "is_refused"),
    [("", None, False), ("", False, True), ("layer = false", False, False)],
)
def test_a_policy_can_forbid_the_layer(options, allow_layer, is_refused):
    stated = {} if allow_layer is None else {"allow_layer": allow_layer}
    policy, release = Policy(least_k=5, **stated), release_from_toml(RELEASE + options)
    assert ["layer = false" in text for text in policy.to_outputs(release)] == [True] * is_refused


@pytest.mark.parametrize(
    ("options", "is_allowed", "objections"), [(PERSON, False, 0), (LINKED, False, 1), (LINKED, True, 0)]
)
def test_a_layer_with_linking_takes_the_word_of_the_release_and_of_the_policy(options, is_allowed, objections):
    policy = Policy(least_k=5, allow_layer=True, allow_linked_layer=is_allowed)
    release = release_from_toml(RELEASE + options)
    assert len(list(policy.to_outputs(release))) == objections
