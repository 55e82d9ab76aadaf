"""A key of the release file is declared once, and each key of the policy refuses what it says."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, get_args

import pytest
from pydantic import BaseModel

from fedanon.core.outputs import KINDS
from fedanon.core.release import load
from fedanon.core.spec.coarsening import OWN_KEYS
from fedanon.core.spec.column import SETTINGS
from fedanon.core.spec.keys import Key, Table, keys_in
from fedanon.party.node.policy import Policy
from tests.support.federation import POLICY, policy_with
from tests.support.releases import STATISTICS, STUDY

SECOND = STUDY.replace('role = "quasi"\ntype = "category"', 'role = "sensitive"\ntype = "category"')
SECOND += 'together = [["sex", "diagnosis"]]'
BOTH = {"columns": POLICY["columns"] | {"sex": ["sensitive"]}}
TABLES = [load._File, *SETTINGS.values(), *(kind.keys.table for kind in KINDS)]


def test_a_key_that_is_added_in_one_file_reaches_the_loader_the_plan_the_policy_and_the_form(tmp_path):
    """In a process of its own, since the policy is put together on import."""
    command = [sys.executable, "-m", "tests.support.toy_key", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "reached all\n"), done.stderr


def test_a_key_that_says_nothing_of_its_bound_cannot_be_declared():
    with pytest.raises(TypeError, match="why it is harmless"):
        Key(says="Words are no bound.")
    with pytest.raises(TypeError, match=r"Silent\.depth needs a Key"):

        class Silent(Table):
            width: Annotated[int, Key(harmless="a toy")]
            depth: int


def models_in(annotation):
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {annotation}.union(*(models_in(field.annotation) for field in annotation.model_fields.values()))
    return set().union(*map(models_in, get_args(annotation)))


def test_no_table_escapes_that_but_the_summary_of_a_followed_view():
    plain = {model.__name__ for table in TABLES for model in models_in(table) if not issubclass(model, Table)}
    assert plain == {"Followed", "EarlierColumn"}


def test_every_bound_is_a_key_of_the_policy():
    named = {getattr(bound, "name", bound) for table in TABLES for key in keys_in(table) for bound in key.bounds}
    assert {"least_k", "least_l", "takes", "scopes", "budget_delta"} <= named <= Policy.model_fields.keys()


def test_the_dictionary_fixes_the_keys_of_a_column_that_say_so():
    for model in SETTINGS.values():
        assert {name for name, key in model.declared().items() if not key.in_dictionary} == (
            OWN_KEYS & model.model_fields.keys()
        )


def test_a_site_must_allow_each_output_but_the_view_and_statistics():
    unasked = [kind for kind in KINDS if not any(limit.default is False for limit in kind.keys.limits)]
    assert [kind.table for kind in unasked] == ["view", "statistics"]


def objections(text, policy):
    return list(policy_with(**policy).objections(load.release_from_toml(text), "hub", 3))


@pytest.mark.parametrize(
    ("text", "policy", "objection"),
    [
        (STUDY, {"bounds": ["cuts"]}, 'bounds = "rounded" is not'),
        (STUDY, {"persons": ["new"]}, 'persons = "all" is not'),
        (STUDY, {"allow_means": False}, "means = true is not allowed"),
        (STUDY, {"diversities": ["entropy"]}, 'diagnosis needs a diversity other than "distinct"'),
        (STUDY + 'diversity = "recursive"\nc = 4', {"largest_c": 3}, "needs c = 3 or less"),
        (STUDY + "alpha = 0.9", {"largest_alpha": 0.8}, "needs alpha = 0.8 or less"),
        (STUDY, {"largest_t": 0.2}, "needs t = 0.2 or less"),
        (STUDY + "beta = 3", {"largest_beta": 2}, "needs beta = 2 or less"),
        (STUDY, {"finest": {"age": {"step": 5}}}, "age needs step = 5 or more"),
        (STUDY, {"finest": {"sex": {"level": 1}}}, "sex needs finest = 1 or more"),
        (STUDY, {"finest": {"sex": {"unit": "year"}}}, 'sex needs a type other than "category"'),
        (STUDY + STATISTICS, {"neighbours": ["replace"]}, 'neighbours = "add-remove" is not'),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_key_refuses_once_it_is_set_and_a_policy_without_it_does_not(text, policy, objection):
    [found] = objections(text, policy)
    assert objection in found
    assert not objections(text, {})


def test_columns_go_together_only_within_one_allowed_group():
    assert not objections(SECOND, BOTH | {"together": [["diagnosis", "age", "sex"]]})
    for groups in ([], [["sex", "age"], ["diagnosis", "age"]]):
        assert objections(SECOND, BOTH | {"together": groups}) == [
            "sex, diagnosis may not be published together, "
            "since the policy's `together` has no group of sex and diagnosis"
        ]


@pytest.mark.parametrize(
    ("line", "policy", "objection"),
    [
        ('labels = "sets"', {"labels": ["sets"]}, 'labels = "sets" is not allowed'),
        ("randomness = 0.5", {"least_randomness": 0.5}, "randomness is 0.5, and the least allowed is 1"),
    ],
)
def test_a_key_refuses_until_it_is_set(line, policy, objection):
    strict = policy_with()
    assert list(strict.objections(load.release_from_toml(STUDY + line), "hub", 3)) == [objection]
    assert not objections(STUDY + line, policy)


def test_of_the_keys_for_a_view_only_k_and_the_form_bound_a_private_one():
    text = STUDY.replace("k = 10\nl = 2", "k = 30\n[view.private]\nepsilon = 1.0\nrate = 0.3\nsites_per_person = 1")
    strict = {"allow_private_view": True, "least_l": 9, "labels": [], "bounds": [], "least_randomness": 1}
    assert objections(text, strict | {"least_k": 31, "forms": []}) == [
        "k is 30, and the least allowed is 31",
        'form = "generalized" is not allowed',
    ]


def read_twice(keys, first, second):
    """Statistics with two columns from one source, as a dictionary may define them."""
    columns = "".join(
        f'{name} = {{ role = "statistic", from = "seen", {keys}, {own} }}\n'
        for name, own in (("one", first), ("two", second))
    )
    query = '[[statistics.query]]\nname = "q"\nkind = "count"\nby = ["one", "two"]'
    return f'name = "twice"\n[columns]\n{columns}[statistics]\nepsilon = 1.0\nsites_per_person = 1\n{query}'


@pytest.mark.parametrize(
    ("keys", "finest", "first", "nested", "crossing"),
    [
        ('type = "number", min = 0, max = 59', {"step": 5}, "step = 5", "step = 10", "step = 6"),
        ('type = "number", min = 0, max = 59', {"step": 0.1}, "step = 0.1", "step = 0.3", "step = 0.15"),
        (
            'type = "date", min = "2020-01-01", max = "2020-12-31"',
            {"unit": "week"},
            'unit = "week"',
            'unit = "week"',
            'unit = "month"',
        ),
    ],
)
def test_two_columns_from_one_source_cannot_cross_into_finer_bins(keys, finest, first, nested, crossing):
    policy = {"columns": {"seen": ["statistic"]}, "finest": {"seen": finest}}
    assert not objections(read_twice(keys, first, nested), policy)
    [found] = objections(read_twice(keys, first, crossing), policy)
    assert found.startswith("two needs") and "another column reads seen" in found


def test_finest_holds_for_every_spelling_that_reaches_the_heading():
    assert objections(STUDY, {"finest": {"AGE": {"step": 5}}}) == ["age needs step = 5 or more"]


def test_finest_for_a_column_that_the_policy_does_not_list_refuses_every_release():
    [found] = objections(STUDY, {"finest": {"aeg": {"step": 5}}})
    assert 'finest names "aeg"' in found
