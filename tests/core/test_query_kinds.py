"""A kind of query is one class and one registration. This module is such a kind, with its tests."""

from fractions import Fraction

import pytest

from fedanon.core.errors import InputError
from fedanon.core.outputs.statistics.files import check_statistics
from fedanon.core.outputs.statistics.plan import describe_statistics
from fedanon.core.outputs.statistics.queries import KINDS
from fedanon.core.outputs.statistics.queries.blocks import Adds, Block
from fedanon.core.outputs.statistics.queries.number import NumberKind
from fedanon.core.outputs.statistics.queries.totals import estimate_totals
from fedanon.core.outputs.statistics.report import statistics_chapter
from tests.support.releases import statistics_release
from tests.support.statistics_world import Federation, queries_in

PARITY = {"kind": "parity", "column": "x", "by": ["g"]}


class Parity(NumberKind):
    def counters(self):
        return (Block("even and odd", size=2),)

    def adds(self, codes):
        return [Adds(codes[self.column] % 2)]

    def details(self):
        return [{"parity": "even"}, {"parity": "odd"}]

    def estimate(self, counters, noises):
        return estimate_totals(counters, noises[0], Fraction(1))

    def describe(self, noises):
        return f"scale {noises[0].scale:.3g}."


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "parity", Parity)


def test_an_unregistered_kind_is_refused_with_those_that_exist():
    with pytest.raises(InputError, match=r"query\[1\].kind: must be 'count', 'sum', .* or 'logistic'\.$"):
        statistics_release(PARITY)


@pytest.mark.parametrize(
    ("change", "message"), [({"column": "g"}, "g is a category"), ({"q": [0.5]}, 'q only goes with kind = "quantile"')]
)
def test_a_new_kind_is_checked(registered, change, message):
    with pytest.raises(InputError, match=message):
        statistics_release(PARITY | change)


@pytest.mark.parametrize(("neighbours", "scale"), [("add-remove", 2), ("replace", 4)])
def test_a_new_kind_is_calibrated_and_planned(registered, neighbours, scale):
    plan = describe_statistics(statistics_release(PARITY, epsilon=10 / 19, neighbours=neighbours), 3)
    assert [f"q0 (parity of x by g; 6 cells; 100% of the budget): scale {scale}."] in plan.values()


def test_a_new_kind_is_run_verified_and_reported_with_its_own_rows(registered, tmp_path):
    release = statistics_release(PARITY, epsilon=1e6)
    files = Federation(tmp_path, budget=1e7).publish(release).files
    assert files["statistics-q0.csv"].decode().splitlines()[:5] == [
        "g,parity,value,low,high",
        "a,even,0,0,0",
        "a,odd,3,3,3",
        "b,even,6,6,6",
        "b,odd,0,0,0",
    ]
    assert queries_in(files)[0]["cells"][1] == {"key": ["a"], "parity": "odd", "value": 3, "interval": [3, 3]}
    assert len(check_statistics(release, "abc", files)) == 1
    assert "b, even" in str(statistics_chapter(release, files))
