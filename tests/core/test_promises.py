"""Each requirement's own words in the plan."""

import pytest

from fedanon.core.outputs.view.plan import describe_view
from fedanon.core.release.load import load_release

RELEASE = """
name = "promises"
purpose = "Wording"
[columns.age]
role = "quasi"
type = "number"
min = 0
max = 90
[columns.ward]
role = "sensitive"
type = "category"
values = ["a", "b", "c", "d"]
[view]
k = 5
l = 2
alpha = 0.7
t = 0.2
beta = 1.5
"""


@pytest.mark.parametrize(
    ("diversity", "words"),
    [
        ('"distinct"', "at least 2 different values occur"),
        ('"frequency"', "no value makes up more than 1/2"),
        ('"entropy"', "the values are at least as varied, by entropy, as 2 equally common ones"),
        ('"recursive"\nc = 3', "the commonest value has fewer than 3 times the persons of all values from rank 2 down"),
    ],
)
def test_the_plan_words_diversity_first_and_then_every_other_requirement(diversity, words, tmp_path):
    path = tmp_path / "release.toml"
    path.write_text(f"{RELEASE}diversity = {diversity}\n")
    assert (
        f"In every class, for ward: {words}; no value makes up more than 70%; the distribution is within t = 0.2 of "
        "the whole view's; no value's share is over 2.5 times its share in the whole view. "
        "A missing value never counts."
    ) in describe_view(load_release(path), 3)["The view promises"]
