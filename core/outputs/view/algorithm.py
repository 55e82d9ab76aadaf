"""What a way of choosing cuts must provide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Protocol

from fedanon.core.arrays import Ints
from fedanon.core.errors import RefusedError
from fedanon.core.outputs.cost import Cost, Scale
from fedanon.core.outputs.view.cost import tree_cost
from fedanon.core.outputs.view.state.classes import Splits, ViewLayout
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.protocol.context import Context, Opening
from fedanon.core.protocol.tally import Rows, Tally
from fedanon.core.spec.release import Release


class RootRefusal(RefusedError):
    """All persons together do not meet the requirements. Only that one bit was opened."""


class TreeRows(Rows, Protocol):
    """A site's rows, each at a node of the tree. `fedanon.party.outputs.view.rows.SiteRows` provides it."""

    def start(self, most: int) -> None:
        """Put all rows at the root. More than `most` persons are an error."""

    def mark(self, persons: int | None) -> None:
        """Give every row a code under `MARK`. `persons` is the root's size, or None if this site may mark nobody."""

    def follow(self, layout: ViewLayout, splits: Splits) -> None:
        """Move the rows down the cuts."""

    def finish(self, leaves: Ints) -> None:
        """The tree is whole. `leaves` gives each class's node."""


class ViewAlgorithm(ABC):
    """Once released, an algorithm never changes: a ledger relies on a retry giving the same tree, and `verify` on
    the same openings. Any change to the cuts offered or chosen, to the batches or to what is opened is a new one.
    """

    def cost(self, layout: ViewLayout, scale: Scale) -> Cost:
        """What growing is expected to cost. The default is that of a tree with one cut for each class and level."""
        return tree_cost(layout, scale)

    @abstractmethod
    async def grow(self, ctx: Context, layout: ViewLayout, tally: Tally, rows: TreeRows | None) -> Partition:
        """Awaited by every member, with its rows if it is a site. All get the same partition, or a RootRefusal."""

    @abstractmethod
    def replay(self, release: Release, sites: Sequence[str], files: Mapping[str, bytes]) -> list[Opening]:
        """The openings that the files imply. Raises VerificationError unless this algorithm could have made them."""
