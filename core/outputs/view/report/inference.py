"""The report's section on one sensitive column: how well it can be guessed, and in which classes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedanon.core.arrays import Ints
from fedanon.core.outputs.view.report.risk import Inference, Weakness
from fedanon.core.page.chapter import Chapter
from fedanon.core.page.charts import BarChart, shares_chart
from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import counted, percent, shortened
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import ROOT, NumberDomain

MOST_BARS = 14
EXAMPLES = 3
_TEMPLATE = template(Path(__file__).with_name("inference.jinja"))


@dataclass(frozen=True)
class LabelledClasses:
    """A view's classes. `noun` is what their sizes count, and `labels` gives one class's quasi-identifiers."""

    sizes: Ints
    noun: str
    labels: Callable[[int], dict[str, str]]
    firsts: Ints | None = None  # where these are groups of classes, the first class of each

    def number(self, place: int) -> int:
        """The class's number in view.csv."""
        return place if self.firsts is None else int(self.firsts[place])


def add_inference(chapter: Chapter, classes: LabelledClasses, column: Column, codes: Ints) -> None:
    """`codes` has each row's value, in the order of classes."""
    if (codes == column.domain.size).all():
        add_nothing_to_infer(chapter, column, "Every value is missing.")
        return
    inference = Inference.of(column, classes.sizes, codes)
    known, weaknesses = int(inference.known.sum()), inference.weaknesses(EXAMPLES)
    worst = int(np.argmax(inference.commonest / inference.known))
    rows = [
        ["Right by guessing the commonest value of the whole view", percent(int(inference.overall.max()), known)],
        ["Right by guessing the commonest value of the person's class", percent(int(inference.commonest.sum()), known)],
        [
            "The same, in the class where that works best",
            percent(int(inference.commonest[worst]), int(inference.known[worst])),
        ],
        ["Fewest different values in a class that has any", f"{inference.distinct.min():,}"],
    ]
    chapter.warnings += [f"{column.name}: in {_extent(classes, weakness)}, {weakness.what}." for weakness in weaknesses]
    section = fragment(
        _TEMPLATE,
        column=column.name,
        nothing_because=None,
        facts=rows,
        known=counted(known, classes.noun),
        chart=_values_chart(inference, len(codes) - known),
        examples=_examples(classes, weaknesses),
    )
    chapter.sections.append(section)


def add_nothing_to_infer(chapter: Chapter, column: Column, because: str) -> None:
    """The section on a column of which the view shows no value."""
    chapter.sections.append(fragment(_TEMPLATE, column=column.name, nothing_because=because))


def _extent(classes: LabelledClasses, weakness: Weakness) -> str:
    size = int(classes.sizes[weakness.classes].sum())
    return (
        f"{counted(len(weakness.classes), 'class', 'classes')} with {counted(size, classes.noun)} "
        f"({percent(size, int(classes.sizes.sum()))} of the view)"
    )


def _examples(classes: LabelledClasses, weaknesses: list[Weakness]) -> list[list[str]]:
    return [
        [str(classes.number(number)), _who(classes.labels(number)), f"{classes.sizes[number]:,}", finding]
        for weakness in weaknesses
        for number, finding in zip(weakness.classes.tolist(), weakness.findings, strict=False)
    ]


def _who(labels: dict[str, str]) -> str:
    return shortened("; ".join(f"{name} {label}" for name, label in labels.items() if label != ROOT), 200) or "anyone"


def _values_chart(inference: Inference, missing: int) -> BarChart:
    domain, overall = inference.column.domain, inference.overall
    held, rest = np.flatnonzero(overall), [("missing", missing)] if missing else []
    if isinstance(domain, NumberDomain):
        first, last = int(held[0]), int(held[-1])
        width = (last - first) // MOST_BARS + 1
        bands = [
            (domain.span_label(low, min(low + width - 1, last)), int(overall[low : low + width].sum()))
            for low in range(first, last + 1, width)
        ]
    else:
        held = held[np.argsort(-overall[held], kind="stable")]
        bands = [(domain.label(code), int(overall[code])) for code in held[:MOST_BARS]]
        if len(others := held[MOST_BARS:]):
            rest.insert(0, (counted(len(others), "other value"), int(overall[others].sum())))
    return shares_chart(bands, rest)
