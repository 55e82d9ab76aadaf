"""Checking a view from its files alone: they agree, meet the rules, and answer every logged question."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fedanon.core.errors import RefusedError, VerificationError
from fedanon.core.outputs.view.files.forest import read_trees
from fedanon.core.outputs.view.files.means import MEANS
from fedanon.core.outputs.view.files.read import PARTITION, VIEW, Files, read_view
from fedanon.core.outputs.view.files.rebuild import rebuilt
from fedanon.core.outputs.view.files.write import write_view
from fedanon.core.outputs.view.finished import first_fault
from fedanon.core.outputs.view.log.check import LogCheck
from fedanon.core.outputs.view.log.view_log import GROWN
from fedanon.core.outputs.view.opening.rounding import Rounding
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.outputs.view.state.classes import ViewLayout
from fedanon.core.outputs.view.state.means import Means
from fedanon.core.outputs.view.state.partition import Partition
from fedanon.core.spec.release import Release


def check_view(release: Release, files: Files, log: Sequence[bytes] | None) -> None:
    """Raise VerificationError at the first fault. `log` is the view's lines of opened.jsonl, if they name questions."""
    layout = ViewLayout.of(release)
    partition = checked_partition(layout, files)
    if log is not None:
        check = LogCheck(log)
        check.grown(GROWN, layout, partition, partition.tree.preorder())
        check.end()


def checked_partition(layout: ViewLayout, files: Files) -> Partition:
    """The partition of which these are the very files, if it meets k and the rules."""
    with readable_as("a view", layout.release):
        view, (tree,) = read_view(layout.release, files), read_trees(files)
        partition = with_possible_means(layout, rebuilt(layout, view, tree), view.steps)
        again = write_view(layout, partition)
    require_same(again, files, "the published cuts and counts")
    if fault := first_fault(layout, partition):
        raise VerificationError(f"{VIEW}: {fault}.")
    return partition


def with_possible_means(layout: ViewLayout, partition: Partition, steps: Means) -> Partition:
    """With these means, if it has any. A figure that the trustees cannot have opened is changed, and so is noticed."""
    if not layout.settings.means:
        return partition
    rounding = Rounding(layout, partition)
    rounded = rounding.opened_for(steps) if rounding.length else np.zeros(0, np.int64)
    return replace(partition, means=rounding.means(rounded))


@contextmanager
def readable_as(what: str, release: Release) -> Iterator[None]:
    """Whoever wrote the files may be hostile, so any error in reading them is a fault of theirs."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, RefusedError, TypeError, ValueError):
        names = f"{VIEW}, {MEANS}" if settings_of(release).means else VIEW
        raise VerificationError(f"{names} and {PARTITION} cannot be read as {what} of this release.") from None


def require_same(again: Files, files: Files, basis: str) -> None:
    """The files must be those that were written `again` from what they say."""
    for name in (PARTITION, VIEW, MEANS):
        if name in again and again[name] != files[name]:
            raise VerificationError(f"{name} is not what the release's rules give for {basis}.")
