"""A number's label reaches past its values, and nothing finer than the labels is opened."""

import json

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fedanon.core.errors import VerificationError
from fedanon.core.outputs.view.files.read import read_view
from fedanon.core.outputs.view.state.ends import Limits
from fedanon.core.outputs.view.tree import closure
from fedanon.core.release.load import parse_signed_release, release_from_toml
from fedanon.party.node.policy import Policy
from tests.support.joint import joint_view, random_rows, verify_view
from tests.support.openings import checked_view
from tests.support.releases import STUDY, view_release


@pytest.mark.parametrize(("start", "stop"), [(0, 40), (3, 141), (31, 290)])
def test_every_label_holds_its_values_and_one_of_16_bins_fixes_neither_end(start, stop):
    first, last = np.triu_indices(stop - start) + np.array(start)
    limits, missing = Limits(np.full_like(first, start), np.full_like(first, stop), 300), first < 0
    low, high = limits.rounded(first, last, missing)
    width = high + 1 - low
    assert ((start <= low) & (low <= first) & (last <= high) & (high < stop)).all()
    assert (np.maximum(first - low, high - last) <= (width // 4) * (width >= 16)).all()
    assert np.array_equal(limits.rounded(low, high, missing), (low, high))
    labels, label_of = np.unique(low * stop + high, return_inverse=True)
    for end in (first, last):
        possible = np.bincount(np.unique(label_of * stop + end) // stop)
        widths = labels % stop + 1 - labels // stop
        assert (widths >= 16).any() and (possible[widths >= 16] > np.maximum(widths[widths >= 16] / 24, 1)).all()


@st.composite
def numbers(draw):
    quasi = draw(
        st.lists(
            st.sampled_from(["age", "height", "cost", "day", "change", "sex"]), min_size=1, max_size=3, unique=True
        )
    )
    release = view_release(
        quasi, [], f"k = {draw(st.integers(2, 12))}\ninsiders = {draw(st.integers(0, 1))}\nlayer = false"
    )
    return release, random_rows(release, draw(st.sampled_from([200, 90, 40])), 3, draw(st.integers(0, 2**32)))


@settings(max_examples=25)
@given(numbers())
def test_every_opened_end_follows_from_the_published_labels(case):
    assert checked_view(*case)


def test_that_property_fails_if_the_search_asks_about_finer_edges_than_the_label_has(monkeypatch):
    honest = closure._interval

    def leaky(search, region, ways, rounding):
        start, stop = yield from honest(search, region, ways, None)
        first, last = rounding.rounded(start, stop - 1, search.missing)
        return first, last + 1

    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(numbers())
    def property_of(case):
        checked_view(*case)

    monkeypatch.setattr(closure, "_interval", leaky)
    with pytest.raises(AssertionError):
        property_of()


@pytest.mark.parametrize(("bounds", "label"), [("", [64, 319]), ('bounds = "tight"', [70, 301])])
def test_only_tight_bounds_end_at_values(bounds, label):
    release = view_release(["day"], [], f"k = 3\ninsiders = 0\n{bounds}")
    files = checked_view(release, np.array([[70, 0], [200, 1], [301, 0]]))
    assert json.loads(files["partition.json"])["nodes"][0]["state"]["closure"]["day"]["bins"] == label


def test_tight_labels_in_a_release_that_says_rounded_are_a_fault():
    rounded, tight = (view_release(["day"], [], f"k = 3\ninsiders = 0\n{key}") for key in ("", 'bounds = "tight"'))
    files = joint_view(tight, np.array([[70, 0], [200, 1], [301, 0]]))
    assert read_view(rounded, files).classes == 1
    with pytest.raises(VerificationError, match="is not what the release's rules give"):
        verify_view(rounded, files)


def test_a_policy_allows_tight_bounds_only_if_it_lists_them():
    def objections(keys, **policy):
        return list(Policy(**policy).to_outputs(release_from_toml(STUDY + keys)))

    assert objections('bounds = "tight"') == ['bounds = "tight" is not allowed']
    assert not objections("") + objections("", bounds=["tight"]) + objections('bounds = "tight"', bounds=["tight"])
    assert not objections('form = "centroid"', forms=["centroid"])


def test_a_signed_release_that_does_not_say_had_tight_bounds():
    document = release_from_toml(STUDY).document
    assert document["view"].pop("bounds") == "rounded"
    assert parse_signed_release(json.dumps(document).encode()).view.bounds == "tight"
