"""Members test the finished view before they sign it."""

import numpy as np
import pytest

from fedanon.core.errors import MemberError
from fedanon.core.outputs.view import run
from fedanon.core.outputs.view.opening.validity import Judge
from fedanon.core.outputs.view.tree.trustees import Trustees
from tests.support.joint import joint_view
from tests.support.releases import view_release


def release_with(rules):
    return view_release(["sex"], ["blood", "stay"], f"insiders = 0\nrandomness = 0\n{rules}")


@pytest.mark.parametrize(
    ("rules", "women", "fault"),
    [("k = 3", 2, "class 0 has fewer than k = 3"), ("k = 3\nl = 2", 4, "class 0 breaks distinct l = 2 on stay")],
)
def test_a_cut_that_was_wrongly_passed_is_not_signed(rules, women, fault, monkeypatch):
    rows = np.array([[row >= women, row % 2, row * (row >= women), row % 2] for row in range(12)])
    honest = joint_view(release_with(rules), rows)

    async def passes_all(self, engine, counts, class_of, sides):
        return engine.public(np.ones(len(class_of), bool))

    monkeypatch.setattr(Judge, "valid", passes_all)
    with pytest.raises(MemberError, match=f"will not sign the view: {fault}"):
        joint_view(release_with(rules), rows)
    monkeypatch.setattr(run, "first_fault", lambda layout, partition: None)
    assert joint_view(release_with(rules), rows) != honest


def test_counts_that_do_not_add_up_to_the_class_are_not_signed(monkeypatch):
    honest = Trustees.answer

    async def doubled(self, step, questions):
        return await honest(self, step, questions) * (2 if step.startswith("contents") else 1)

    monkeypatch.setattr(Trustees, "answer", doubled)
    with pytest.raises(MemberError, match="do not add up to its size"):
        joint_view(release_with("k = 3"), np.array([[0, row % 4, row, row % 2] for row in range(8)]))
