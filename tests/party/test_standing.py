"""Every key of a release file has a stated standing in the policy, and each key of the policy refuses what it says."""

from typing import get_args

import pytest
from pydantic import BaseModel

from fedanon.core.outputs import KINDS
from fedanon.core.release import load
from fedanon.core.spec.coarsening import OWN_KEYS
from fedanon.core.spec.column import SETTINGS
from fedanon.core.spec.view import Rules
from fedanon.party.node.policy import Policy
from fedanon.party.policy.standing import STANDING
from tests.support.federation import POLICY
from tests.support.releases import STATISTICS, STUDY

SECOND = STUDY.replace('role = "quasi"\ntype = "category"', 'role = "sensitive"\ntype = "category"')
SECOND += 'together = [["sex", "diagnosis"]]\n'
BOTH = {"columns": POLICY["columns"] | {"sex": ["sensitive"]}}


def models_in(annotation):
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in get_args(annotation) for model in models_in(inner)]


def keys_of(model, prefix=""):
    for name, field in model.model_fields.items():
        key = f"rules.{name}" if issubclass(model, Rules) and name in Rules.model_fields else None
        key = key or prefix + (field.alias or name)
        inner = SETTINGS.values() if key == "columns" else models_in(field.annotation)
        if key == "view.follows":  # a path in the user's file, and a summary of that folder when it travels
            inner = ()
        yield from [found for one in inner for found in keys_of(one, f"{key}.")] or [key]


def test_every_key_of_a_release_file_has_a_standing():
    keys = set(keys_of(load._File))
    assert {"view.k", "rules.l", "columns.aliases", "statistics.query.by"} <= keys
    assert keys - STANDING.keys() == set(), "say in party/policy/standing.py how these stand to the policy"
    assert {kind.table for kind in KINDS} <= {key.split(".")[0] for key in STANDING}


def test_a_standing_names_real_keys_or_gives_a_reason():
    for key, standing in STANDING.items():
        assert set(standing.keys) <= Policy.model_fields.keys(), key
        assert standing.keys or standing.in_dictionary or standing.why, key
        if key.startswith("columns."):
            assert standing.in_dictionary == (key.removeprefix("columns.") not in OWN_KEYS), key


def objections(text, policy):
    return list(Policy.model_validate(POLICY | policy).objections(load.release_from_toml(text), "hub", 3))


@pytest.mark.parametrize(
    ("text", "policy", "objection"),
    [
        (STUDY, {"bounds": ["cuts"]}, 'bounds = "tight" is not'),
        (STUDY, {"persons": ["new"]}, 'persons = "all" is not'),
        (STUDY, {"allow_means": False}, "means = true is not"),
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
    ("text", "leave", "objection"),
    [
        (STUDY + 'labels = "sets"', {"labels": ["sets"]}, 'labels = "sets" is not'),
        (STUDY + "randomness = 0.125", {"least_randomness": 0.1}, "randomness is 0.125, and the least allowed is 1"),
        (SECOND, {"together": [["sex", "diagnosis"]]}, "may not be published together"),
    ],
    ids=["labels", "randomness", "together"],
)
def test_a_policy_allows_the_defaults_and_no_more_until_it_says_so(text, leave, objection):
    columns = BOTH if text == SECOND else {}
    [found] = objections(text, columns)
    assert objection in found and not objections(text, columns | leave)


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
    policy = {"columns": {"seen": ["statistic"]}, "finest": {"seen": finest}, "person": None}
    assert not objections(read_twice(keys, first, nested), policy)
    [found] = objections(read_twice(keys, first, crossing), policy)
    assert found.startswith("two needs") and "another column reads seen" in found


def test_finest_holds_for_every_spelling_that_reaches_the_heading():
    assert objections(STUDY, {"finest": {"AGE": {"step": 5}}}) == ["age needs step = 5 or more"]


def test_finest_for_a_column_that_the_policy_does_not_list_refuses_every_release():
    [found] = objections(STUDY, {"finest": {"aeg": {"step": 5}}})
    assert 'finest names "aeg"' in found
