"""Strata come before the ordinary cuts, face the same test, and stand under the policy and the dictionary."""

import numpy as np
import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.outputs.view.report.view import view_chapter
from fedanon.core.outputs.view.strata import exact_shares
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.dictionary import dictionary_from_toml
from fedanon.party.node.dataset import Dataset
from fedanon.party.node.policy import Policy
from tests.support.federation import policy_with
from tests.support.joint import joint_view, random_rows
from tests.support.openings import checked_view
from tests.support.releases import QUASI, STATISTICS, STUDY, column, private_text, release_of, view_release
from tests.support.world import World


def with_strata(name, strata):
    return name, f"{QUASI[name]}\nweight = 0.01\nstrata = {strata}"


def test_strata_are_exact_where_the_ordinary_cuts_would_ignore_them():
    def quasi(*strata):
        return ["height", *map(with_strata, ("age", "sex", "day"), strata)]

    rules = "k = 4\ninsiders = 0\nrandomness = 1"
    release = view_release(quasi("[50, 65]", "true", "[2020-07-01]"), ["blood"], rules)
    rng, world = np.random.default_rng(1), World(2)
    rows = rng.integers(0, [480, 88, 3, 380, 4, 2], (500, 6))  # a third of the sexes are missing
    files = checked_view(release, rows, world)
    assert exact_shares(read_view(release, files)) == {"age": 1, "sex": 1, "day": 1}
    without = joint_view(view_release(quasi("[]", "false", "[]"), ["blood"], rules), rows)
    assert max(exact_shares(read_view(release, without)).values()) < 0.5


@pytest.mark.parametrize("more", ["", 'bounds = "cuts"', 'labels = "sets"\nmeans = true'])
def test_the_log_follows_with_rare_strata_and_missing_values(more):
    quasi = [with_strata("place", "true"), with_strata("cost", "[10, 5000]"), "age"]
    release, world = view_release(quasi, ["blood"], f"k = 4\nl = 2\n{more}"), World(2)
    files = checked_view(release, random_rows(release, 150, 2, seed=5), world)
    assert read_view(release, files).classes > 3


@pytest.mark.parametrize(
    ("rules", "exact"),
    [("k = 4\ninsiders = 0", 1), ("k = 5\ninsiders = 0", 0.5), ("k = 4\ninsiders = 0\nl = 2", 0.5), ("k = 4", 0.5)],
)
def test_a_stratum_that_breaks_a_rule_is_not_cut_and_the_report_says_so(rules, exact):
    release = view_release(["age", with_strata("sex", "true")], ["blood"], rules)
    # Four women of one blood group at two sites, all young.
    rows = np.array([[80 * (row >= 20), row >= 4, (row >= 4) * (row // 2 % 2), row % 2] for row in range(40)])
    files = joint_view(release, rows)
    assert exact_shares(read_view(release, files)) == {"sex": exact}
    [section] = (section for section in view_chapter(release, files).sections if "<h2>Strata" in section)
    assert "sex by each value" in section and ("100%" if exact == 1 else "50.0%") in section


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('type = "number"; min = 0; max = 90; step = 10; strata = [65]', "65 is not where one bin ends.*10 to 90"),
        ('type = "number"; min = 0; max = 90; strata = [0]', "0 is not where"),
        ('type = "number"; min = 0; max = 90; strata = [91]', "91 is not where"),
        ('type = "number"; min = 0; max = 90; strata = true', "must be a list"),
        (
            'type = "date"; min = 2020-01-01; max = 2021-12-31; unit = "year"; strata = [2020-06-01]',
            "2020-06-01 is not",
        ),
        ('type = "category"; values = ["a", "b"]; strata = ["a"]', "must be true or false"),
        (f'type = "category"; values = {list(range(65))}; strata = true', "the limit is 64"),
    ],
    ids=range(7),
)
def test_faulty_strata_are_explained(keys, cause):
    with pytest.raises(InputError, match=rf"columns\.x\.strata: .*{cause}"):
        release_of(column(keys))


@pytest.mark.parametrize(
    "text",
    [
        STUDY.replace('role = "sensitive"', 'role = "sensitive"\nstrata = true'),
        private_text().replace("max = 99", "max = 99\nstrata = [30]"),
        STUDY.split("[view]")[0].replace("max = 99", "max = 99\nstrata = [30]") + STATISTICS,
    ],
    ids=["sensitive", "private view", "no view"],
)
def test_strata_that_would_have_no_effect_are_refused(text):
    with pytest.raises(InputError, match="strata: only a quasi-identifier of a view made by cuts"):
        release_from_toml(text)


def aged(strata):
    return STUDY.replace("max = 99", f"max = 99\nstrata = {strata}")


def test_a_refusal_of_strata_names_the_column_that_is_read():
    release = release_from_toml(aged([65]).replace("max = 99", 'max = 99\nbirth_date = "dob"\nage_on = 2024-12-31'))
    objections = Policy(strata=["age"]).objections(release, "hub", 3)
    assert "age may not have strata, since the policy's `strata` lacks dob" in list(objections)


def test_a_policy_must_allow_strata_and_means():
    release = release_from_toml(aged([65]) + "means = true")

    def objections(**policy):
        return list(policy_with(**policy).objections(release, "hub", 3))

    assert objections(allow_means=False, strata=["sex"]) == [
        "means = true is not allowed",
        "age may not have strata, since the policy's `strata` lacks age",
    ]
    assert not objections(allow_means=True, strata=["age"]) and not Policy().strata
    assert "age at 65" in str(describe_view(release, 3))


def test_only_the_dictionarys_strata_go_without_an_officer(tmp_path):
    def definitions(strata):
        return "".join(line for line in aged(strata).splitlines(True)[2:-3] if not line.startswith("role"))

    dictionary = dictionary_from_toml(definitions([50, 65]), tmp_path)
    with_it, without = (Dataset("patients", "", Policy(), dictionary=own) for own in (dictionary, None))
    for strata, waits in (([], False), ([65, 50], False), ([65], False), ([50, 66], True)):
        release = release_from_toml(aged(strata))
        assert not list(dictionary.objections(release))
        assert (bool(with_it.unagreed(release)), bool(without.unagreed(release))) == (waits, bool(strata))
    assert dictionary.fingerprint == dictionary_from_toml(definitions([65, 50]), tmp_path).fingerprint
    assert dictionary.fingerprint != dictionary_from_toml(definitions([65]), tmp_path).fingerprint

    (tmp_path / "columns.toml").write_text(definitions([50, 65]))
    text = 'name = "x"\ndictionary = "columns.toml"\ncolumns.sex.role = "quasi"\nview.k = 5\ncolumns.age.role = '
    for role, strata in (("quasi", (50, 65)), ("sensitive", ())):
        assert release_from_toml(f'{text}"{role}"', tmp_path).columns["age"].strata == strata
