"""A tree in the making changes only by facts, whether they were just opened or come from a stopped run's log."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.ragged import unroll
from fedanon.core.outputs.view.log.facts import Asked, Fact
from fedanon.core.outputs.view.opening.grids import locate
from fedanon.core.outputs.view.state.classes import Classes, Cuts, Held, ViewLayout
from fedanon.core.outputs.view.state.means import Means
from fedanon.core.outputs.view.state.partition import Combinations, Contents
from fedanon.core.outputs.view.state.tree import CutTree


class Learned:
    """The tree so far, the verdicts on its root, and what is known of its final classes alone.

    `start` is a published tree with its leaves, if it does not grow from the root.
    """

    def __init__(self, layout: ViewLayout, start: tuple[CutTree, Classes] | None = None) -> None:
        self._layout, (self.tree, self._start) = layout, start or (CutTree(), Classes.root(layout))
        self.verdicts: dict[Asked, bool] = {}
        # The classes that were cut last and their cuts, until the sides are counted.
        self.uncounted: tuple[Classes, Cuts] | None = None
        self._of_classes: list[Fact] = []

    def learn(self, classes: Classes, facts: Sequence[Fact]) -> Classes:
        """The classes after facts about just them. After a cut they are the children, all who answer yes first."""
        for fact in facts:
            classes = self._after(fact, classes)
        return classes

    def leaves_after(self, facts: Sequence[Fact]) -> list[Classes]:
        """Learn a whole log from the start. The last of the leaves are those that it spoke of last."""
        leaves = [self._start]
        for _, group in itertools.groupby(facts, lambda fact: fact.nodes.tobytes()):
            alike = list(group)
            is_meant = [np.isin(some.nodes, alike[0].nodes) for some in leaves]
            meant = Classes.join([some.take(own) for some, own in zip(leaves, is_meant, strict=True) if own.any()])
            kept = zip(leaves, is_meant, strict=True)
            leaves = [some.take(~own) if own.any() else some for some, own in kept if not own.all()]
            leaves.append(self.learn(meant.take(locate(meant.nodes, alike[0].nodes)[1]), alike))
        return leaves

    def with_contents(self) -> Ints:
        """The nodes whose contents are known."""
        known = [fact.nodes for fact in self._of_classes if fact.question != Asked.MEANS]
        return np.concatenate([np.zeros(0, np.int64), *known])

    def contents(self, leaves: Ints) -> Contents:
        """Of these nodes, in this order."""
        rows = [_combinations(own, leaves) for own in self._by_columns(Asked.ROWS).values()]
        sets = {name: _combinations(own, leaves) for (name,), own in self._by_columns(Asked.PRESENT).items()}
        moments = {}
        for (name,), own in self._by_columns(Asked.MOMENTS).items():
            order = locate(np.concatenate([fact.nodes for fact in own]), leaves)[1]
            moments[name] = np.stack([_joined(own, answer)[order] for answer in ("known", "total")])
        return Contents(rows, sets, moments)

    def means(self, shapes: Means) -> Means | None:
        """The rounded means, in the shapes of these arrays, if they were opened. All are opened at once."""
        found = {name: fact.answers["steps"] for (name,), (fact,) in self._by_columns(Asked.MEANS).items()}
        return {name: steps.reshape(shapes[name].shape) for name, steps in found.items()} or None

    def _by_columns(self, question: Asked) -> dict[tuple[str, ...], list[Fact]]:
        found: dict[tuple[str, ...], list[Fact]] = {}
        for fact in self._of_classes:
            if fact.question == question:
                found.setdefault(fact.columns, []).append(fact)
        return found

    def _after(self, fact: Fact, classes: Classes) -> Classes:
        layout, answers, every = self._layout, fact.answers, np.ones(len(classes), bool)
        match fact.question:
            case Asked.FEASIBLE | Asked.LAYER:
                self.verdicts[fact.question] = bool(answers["yes"][0])
            case Asked.CUT:
                cuts = Cuts.asking(*(answers[name] for name in ("column", "level", "start", "stop")))
                self.uncounted = classes, cuts
                return self.tree.split(layout, classes, cuts)[1]
            case Asked.NO_CUT:
                return replace(classes, attempts=classes.attempts + 1, levels=classes.levels + 1)
            case Asked.CLOSED:
                return replace(classes, is_closed=every)
            case Asked.SIZE:
                self.uncounted = None
                return replace(classes, sizes=answers["size"])
            case Asked.COUNTS:
                own = Held(answers["lengths"], answers["codes"], answers["counts"])
                held = zip(layout.ruled, classes.held, strict=True)
                return replace(classes, held=tuple(own if (one.name,) == fact.columns else old for one, old in held))
            case Asked.ENDS:
                ends = answers["start"], answers["stop"], answers["missing"] > 0
                regions = zip(layout.axes, classes.regions, strict=True)
                narrowed = tuple(old.inside(*ends) if (axis.name,) == fact.columns else old for axis, old in regions)
                return replace(classes, regions=narrowed, is_tight=every)
            case _:
                self._of_classes.append(fact)
        return classes


def _joined(facts: Sequence[Fact], answer: str) -> Ints:
    return np.concatenate([fact.answers[answer] for fact in facts])


def _combinations(facts: Sequence[Fact], leaves: Ints) -> Combinations:
    nodes = np.concatenate([fact.nodes for fact in facts])
    class_of = locate(leaves, nodes)[1][unroll(_joined(facts, "lengths"))[0]]
    order, names = np.argsort(class_of, kind="stable"), facts[0].columns
    codes = _joined(facts, "codes").reshape(-1, len(names))[order]
    return Combinations(class_of[order], dict(zip(names, codes.T, strict=True)), _joined(facts, "counts")[order])
