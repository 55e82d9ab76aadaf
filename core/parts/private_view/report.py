"""The report's part on a differentially private view, whose rows are a secret sample under fixed labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedanon.core.page.chapter import Chapter
from fedanon.core.page.markup import counted, note, percent, section, tag
from fedanon.core.parts.private_view.cells import Recoding
from fedanon.core.parts.private_view.files import read_sampled
from fedanon.core.parts.private_view.guarantee import delta_of, private_of
from fedanon.core.parts.view.report.inference import Classes, add_inference
from fedanon.core.parts.view.report.view import loss_section, sizes_chart
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import ROOT, CategoryDomain
from fedanon.core.spec.release import Release


def sample_part(release: Release, files: Mapping[str, bytes]) -> Chapter:
    assert release.view is not None
    view, private, quasi = read_sampled(release, files), private_of(release.view), len(release.quasi)
    groups = list(zip(view.cells.recodings, view.cells.split(view.kept), strict=True))

    def labels(number: int) -> dict[str, str]:
        cell = np.searchsorted(view.owners, number)
        return {recoding.column.name: recoding.label(int(own[cell])) for recoding, own in groups[:quasi]}

    classes = Classes(view.sizes, "sampled row", labels)
    part = Chapter(
        {
            f"sampled rows in {counted(view.classes, 'class', 'classes')}": f"{view.persons:,}",
            f"for the view, δ = {delta_of(release.view):g}": f"ε = {private.epsilon:.15g}",
            "of detail lost in the published rows": percent(view.loss),
        }
    )
    risk = (
        "This view's guarantee is its ε and δ. The rows are a secret sample, so knowing that a person is in the data "
        f"does not put them in the view. Every row occurs at least {view.counts.min():,} times, sensitive labels "
        f"included, and the smallest class has {view.sizes.min():,} rows. Rarer rows are left out, so "
        "classes can look more uniform in the view than they are in the data."
    )
    part.sections.append(section("Re-identification risk", tag("p", risk), sizes_chart(classes)))
    for recoding, own in groups[quasi:]:
        if len(recoding) == 1:
            heading = f"What the view tells about {recoding.column.name}"
            part.sections.append(section(heading, tag("p", f"Every label is {ROOT}.")))
        else:
            add_inference(part, classes, _as_published(recoding), np.repeat(own, view.counts))
    left_out = note(
        "These are the losses of the published rows. Whoever was not sampled, or was left out, is lost whole."
    )
    part.sections.append(loss_section(view.losses, view.loss, left_out))
    return part


def _as_published(recoding: Recoding) -> Column:
    """The column whose values are the view's labels, under what is left of its hierarchy."""
    column, domain, labels = recoding.column, recoding.column.domain, len(recoding) - 1
    if isinstance(domain, CategoryDomain):
        level = recoding.level or 0
        members = np.unique(domain.ancestors[level], return_index=True)[1]
        return replace(column, domain=CategoryDomain(domain.names[level:], domain.ancestors[level:, members]))
    if labels == domain.size:
        return column
    flat = np.stack([np.arange(labels), np.zeros(labels)]).astype(np.int32)
    return replace(column, domain=CategoryDomain((tuple(map(recoding.label, range(labels))), (ROOT,)), flat))
