"""The exact counts that docs/officer/security.md says a rounded figure and its label can give away."""

import numpy as np
import pytest

from tests.support.joint import joint_view
from tests.support.releases import view_release


@pytest.mark.parametrize(
    ("column", "size"), [('type = "category"\nvalues = ["a", "b", "c"]', 10), ('type = "number"\nmin = 0\nmax = 2', 17)]
)
def test_a_figure_at_the_end_of_a_label_of_three_values_stands_for_one_person(column, size):
    release = view_release([("own", column)], [], f"k = {size}\ninsiders = 0\nmeans = true")

    def published(*others):
        codes = [*others, *[0] * (size - len(others))]
        return joint_view(release, np.column_stack([codes, np.arange(size) % 2]))

    one, two = published(2), published(2, 1)
    assert one["view.csv"] == two["view.csv"] and one["means.json"] != two["means.json"]
