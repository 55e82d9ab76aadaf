"""The numeric table of a private view, which has only labels to go by."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedanon.core.arrays import Floats, Ints
from fedanon.core.outputs.private_view.cells import Recoding
from fedanon.core.outputs.private_view.files import read_sampled
from fedanon.core.outputs.view.files.figures import Figures, Span, figures_of_labels
from fedanon.core.outputs.view.files.numeric import numeric_table
from fedanon.core.outputs.view.files.read import VIEW
from fedanon.core.outputs.view.state.axis import Axis, axis_of
from fedanon.core.outputs.view.state.means import has_means
from fedanon.core.outputs.view.state.region import Region
from fedanon.core.spec.release import Release


def numeric_sample(release: Release, files: Mapping[str, bytes]) -> pd.DataFrame:
    """One row for each sampled person."""
    view = read_sampled(release, files)
    _, first_of_class = np.unique(view.owners, return_index=True)
    by_class, by_row = dict[str, Figures](), dict[str, Floats]()
    for recoding, groups in zip(view.cells.recodings, view.cells.split(view.kept), strict=True):
        axis = axis_of(recoding.column)
        if not has_means(axis):
            continue
        if recoding.column.role == "quasi":
            by_class[axis.name] = figures_of_labels(axis, _labels(axis, recoding, groups[first_of_class]))
        elif isinstance(figures := figures_of_labels(axis, _labels(axis, recoding, groups)), Span):
            by_row[axis.name] = np.repeat(figures.centre, view.counts)
    return numeric_table(release, files[VIEW], by_class, by_row)


def _labels(axis: Axis, recoding: Recoding, groups: Ints) -> Region:
    """The positions that each of these groups stands for. `*` is taken as every known value."""
    by_position = recoding.groups(axis.codes(np.arange(axis.size)))
    _, first = np.unique(by_position, return_index=True)
    widths = recoding.widths[groups]
    is_known = widths > 0
    start = first[groups[is_known]]
    return Region(is_known.astype(np.int64), ~is_known, start, start + widths[is_known])
