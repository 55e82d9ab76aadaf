"""view.csv of a differentially private view: written from the kept cells, read back, and checked."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.errors import VerificationError
from fedanon.core.outputs.private_view.cells import Cells
from fedanon.core.outputs.view.files.labels import csv_lines, spelled
from fedanon.core.outputs.view.files.read import VIEW
from fedanon.core.protocol.context import Opening
from fedanon.core.spec.release import Release
from fedanon.core.text import as_text


@dataclass(frozen=True, eq=False)
class SampledView:
    """The `kept` cells in order, and their `counts`. A class is the cells that share their quasi-identifiers."""

    cells: Cells
    kept: Ints
    counts: Ints

    @cached_property
    def owners(self) -> Ints:
        """Each kept cell's class."""
        return np.cumsum(np.diff(self.kept // self.cells.per_class, prepend=-1) > 0) - 1

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.owners, self.counts).astype(np.int64)

    @property
    def persons(self) -> int:
        return int(self.counts.sum())

    @property
    def classes(self) -> int:
        return len(self.sizes)

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """By column, each kept cell's label."""
        columns = zip(self.cells.recodings, self.cells.split(self.kept), strict=True)
        return {recoding.column.name: spelled(recoding.label, groups).tolist() for recoding, groups in columns}

    @property
    def losses(self) -> dict[str, float]:
        """By quasi-identifier, over the published persons only: how many were left out is a secret."""
        losses = {}
        for recoding, groups in zip(self.cells.recodings, self.cells.split(self.kept), strict=True):
            if (column := recoding.column).role == "quasi":
                excess = int(np.maximum(recoding.widths[groups] - 1, 0) @ self.counts)
                losses[column.name] = excess / max(column.domain.size - 1, 1) / self.persons
        return losses

    @property
    def loss(self) -> float:
        return sum(self.losses.values()) / len(self.losses)


def write_sampled(cells: Cells, kept: Ints, counts: Ints) -> dict[str, bytes]:
    view = SampledView(cells, kept, counts)
    rows = zip(map(str, view.owners.tolist()), *view.labels.values(), strict=True)
    heading, *lines = (line.encode() for line in csv_lines(chain([["class", *view.labels]], rows)))
    repeated = (line * count for line, count in zip(lines, counts.tolist(), strict=True))
    return {VIEW: b"".join([heading, *repeated])}


def read_sampled(release: Release, files: Mapping[str, bytes]) -> SampledView:
    cells = Cells(release)
    try:
        lines = Counter(files[VIEW].split(b"\n")[1:-1])
        _, *columns = zip(*csv.reader(line.decode() for line in lines), strict=True)
        groups = []
        for recoding, labels in zip(cells.recodings, columns, strict=True):
            known = {as_text(recoding.label(group)): group for group in range(len(recoding))}
            groups.append(np.array([known[label] for label in labels]))
        kept, first = np.unique(cells.join(groups), return_index=True)
        return SampledView(cells, kept, np.array(list(lines.values()))[first])
    except (csv.Error, LookupError, ValueError):
        raise VerificationError(f"{VIEW} cannot be read as a view under this release's generalization.") from None


def check_sampled(release: Release, sites: Sequence[str], files: Mapping[str, bytes]) -> list[Opening]:
    """The openings that the files imply."""
    view, k = read_sampled(release, files), release.view.k
    if write_sampled(view.cells, view.kept, view.counts)[VIEW] != files[VIEW]:
        raise VerificationError(f"{VIEW} is not what the release's rules give for the published counts.")
    if len(rare := np.flatnonzero(view.counts < k)):
        raise VerificationError(f"{VIEW}: class {view.owners[rare[0]]} has a row that occurs fewer than k = {k} times.")
    return [Opening("view/kept", view.kept), Opening("view/counts", view.counts)]
