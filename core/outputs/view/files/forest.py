"""A view's files as they stand: the shapes of its trees, its classes' states and its cells.

Nothing here reads a cut's question, so it serves whichever columns a follow-up leaves out.
"""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fedanon.core.arrays import Ints, Labels
from fedanon.core.outputs.view.files.labels import csv_cells
from fedanon.core.outputs.view.files.nodes import Node
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, read_texts
from fedanon.core.outputs.view.state.tree import CutTree

# In a cut that a refinement made: the number of that view in its series.
MADE_IN = "view"


@dataclass(frozen=True, eq=False)
class Tree:
    """One tree. Its `nodes` are in preorder and keep their numbers in the forest, of which the first is `root`."""

    nodes: list[Node]
    root: int

    @cached_property
    def leaves(self) -> list[Node]:
        """Its classes, from left to right."""
        return [node for node in self.nodes if "class" in node]

    @cached_property
    def sizes(self) -> Ints:
        """By class."""
        return np.array([leaf["state"]["size"] for leaf in self.leaves], np.int64)

    @cached_property
    def children(self) -> Ints:
        """As (nodes, 2): the yes and the no of each node, counting from the root, or −1 for a class."""
        pairs = [
            (node["yes"] - self.root, node["no"] - self.root) if "yes" in node else (-1, -1) for node in self.nodes
        ]
        return np.array(pairs, np.int64)

    @cached_property
    def first_class(self) -> Ints:
        """By node, the first class beneath it, counting from the tree's first."""
        is_leaf = self.children[:, 0] < 0
        return np.cumsum(is_leaf) - is_leaf

    @cached_property
    def last_class(self) -> Ints:
        """By node, the last class beneath it."""
        last = np.where(self.children[:, 0] < 0, np.arange(len(self.nodes)), self.children[:, 1])
        while ((further := last[last]) != last).any():
            last = further
        return self.first_class[last]

    def numbers_of(self, part: CutTree) -> Ints:
        """By node of a tree that has this one's first cuts, its number in the files."""
        places = np.zeros(part.size, np.int64)
        for splits in part.splits:
            places[splits.yes], places[splits.no] = self.children[places[splits.nodes]].T
        return places + self.root

    def groups(self, name: str) -> Ints | None:
        """By class, the group of classes that shares a column, counting from 0. None if the column is withheld."""
        numbers = [leaf["state"].get("groups", {}).get(name, leaf["class"]) for leaf in self.leaves]
        if None in numbers:
            return None
        return np.cumsum(np.diff(numbers, prepend=numbers[0]) != 0)


def read_trees(files: Mapping[str, bytes]) -> list[Tree]:
    """The trees of partition.json, oldest first. Raises ValueError unless each is a binary tree in preorder."""
    document = json.loads(files[PARTITION])
    nodes, roots = document["nodes"], document.get("trees", [0])
    trees = [Tree(nodes[root:stop], root) for root, stop in pairwise([*roots, len(nodes)])]
    if roots[0] != 0 or not all(map(_is_in_preorder, trees)):
        raise ValueError("not a forest in preorder")
    return trees


def _is_in_preorder(tree: Tree) -> bool:
    expected = [0]
    for place, (yes, no) in enumerate(tree.children.tolist()):
        if not expected or expected.pop() != place or (yes >= 0) == ("class" in tree.nodes[place]):
            return False
        expected += [no, yes] if yes >= 0 else []
    return not expected


def read_cells(files: Mapping[str, bytes]) -> dict[str, Labels]:
    """By heading as it is written, each row's cell of view.csv with the comma before it, quoted as it is there."""
    headings, cells = next(csv.reader([files[VIEW][: files[VIEW].index(b"\n")].decode()])), {}
    for heading, (different, index) in read_texts(files[VIEW], headings).items():
        cells[heading] = np.array(csv_cells(different, str), object)[index]
    return cells
