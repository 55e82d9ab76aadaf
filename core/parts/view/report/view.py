"""The view's part of the report: how exposed its persons are, and how much detail is left."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from fedanon.core.page.chapter import Chapter
from fedanon.core.page.charts import Bar, bar_chart, figure, shares_chart
from fedanon.core.page.markup import counted, note, percent, section, table, tag
from fedanon.core.parts.view.files.labels import closure_labels
from fedanon.core.parts.view.files.read import read_view
from fedanon.core.parts.view.report.inference import Classes, add_inference
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import ViewSettings


def view_part(release: Release, files: Mapping[str, bytes]) -> Chapter:
    view, settings = read_view(release, files), release.view
    assert settings is not None

    def labels(number: int) -> dict[str, str]:
        closures = zip(view.axes, view.closures, strict=True)
        return {axis.name: closure_labels(axis, closure.take(np.array([number])))[0] for axis, closure in closures}

    # Without ids, rows are all that was counted.
    classes = Classes(view.sizes, "person" if release.person else "row", labels)
    figures = {
        f"{classes.noun}s in {counted(view.classes, 'class', 'classes')}": f"{view.persons:,}",
        "highest risk of re-identification by an outsider": f"1 in {view.sizes.min():,}",
        "of detail lost": percent(view.loss),
    }
    part = Chapter(figures, [], [_reidentification(classes, settings)])
    for column in release.sensitive:
        add_inference(part, classes, column, view.codes[column.name])
    form = None
    if settings.form != "generalized":
        form = note(
            f'These are the losses of the ranges and groups that the classes span. form = "{settings.form}" '
            "publishes more than those."
        )
    part.sections.append(loss_section(view.losses, view.loss, form))
    return part


def _reidentification(classes: Classes, settings: ViewSettings) -> Markup:
    sizes = classes.sizes
    smallest, everyone, exposed = int(sizes.min()), int(sizes.sum()), int(sizes[sizes == sizes.min()].sum())
    rows = [
        ["Highest risk, in a class of the smallest size", f"1 in {smallest:,}", percent(1, smallest)],
        ["Average risk", f"{len(sizes):,} in {everyone:,}", percent(len(sizes), everyone)],
        [
            f"{classes.noun.capitalize()}s at the highest risk",
            f"{exposed:,} of {everyone:,}",
            percent(exposed, everyone),
        ],
    ]
    limits = (
        "Someone who knows more can do better: a sensitive value, who else is in the class, or how the columns go "
        "together."
    )
    if not settings.insiders:
        limits += " So can a site, by subtracting its own rows, and for a site these figures do not hold."
    if settings.form == "permuted":
        limits += " Rows are shuffled here, so a right pick is that of the row with the person's sensitive value."
    attack = (
        "An outsider knows that a person is in the view, and all their quasi-identifiers. That leads to the person's "
        "class. The risk is the chance that a row picked from it at random is theirs."
    )
    return section(
        "Re-identification risk", tag("p", attack), table([], rows, "facts"), note(limits), sizes_chart(classes)
    )


def sizes_chart(classes: Classes) -> Markup:
    """The smallest size alone, then bands that widen, and one for all the rest."""
    smallest, largest = int(classes.sizes.min()), int(classes.sizes.max())
    edges = sorted({smallest + 1, *(smallest * halves // 2 for halves in (2, 3, 4, 6, 10, 20, 40))})
    edges = [*(edge for edge in edges if edge <= largest), largest + 1]
    counts = np.bincount(np.searchsorted(edges, classes.sizes, "right") - 1, classes.sizes).astype(np.int64).tolist()
    bands = [
        (f"{low:,}" if low + 1 == high else f"{low:,} to {high - 1:,}", count)
        for (low, high), count in zip(pairwise(edges), counts, strict=True)
    ]
    return figure(f"{classes.noun.capitalize()}s, by the size of their class", shares_chart(bands))


def loss_section(losses: Mapping[str, float], mean: float, remark: Markup | None) -> Markup:
    meaning = (
        "Loss is the share of a column's other declared values that a label also stands for, averaged over the rows. "
        "At 0% every label is exact, and at 100% no label narrows the column at all."
    )
    bars = [Bar(name, loss, percent(loss)) for name, loss in losses.items()]
    chart = figure(f"Loss by quasi-identifier: {percent(mean)} on average", bar_chart(bars, full=1))
    return section("What the view is good for", tag("p", meaning), remark, chart)
