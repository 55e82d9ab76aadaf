"""The report's section on one sensitive column: how well it can be guessed, and in which classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from fedanon.core.page.chapter import Chapter
from fedanon.core.page.charts import figure, shares_chart
from fedanon.core.page.markup import counted, note, percent, section, shortened, table, tag
from fedanon.core.parts.ragged import Ints
from fedanon.core.parts.view.report.risk import Inference, Weakness
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import ROOT, NumberDomain

MOST_BARS = 14
EXAMPLES = 3


@dataclass(frozen=True)
class Classes:
    """A view's classes. `noun` is what their sizes count, and `labels` gives one class's quasi-identifiers."""

    sizes: Ints
    noun: str
    labels: Callable[[int], dict[str, str]]


def add_inference(part: Chapter, classes: Classes, column: Column, codes: Ints) -> None:
    """`codes` has each row's value, in the order of classes."""
    heading = f"What the view tells about {column.name}"
    if (codes == column.domain.size).all():
        part.sections.append(section(heading, tag("p", "Every value is missing.")))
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
    part.warnings += [f"{column.name}: in {_extent(classes, weakness)}, {weakness.what}." for weakness in weaknesses]
    part.sections.append(
        section(
            heading,
            tag("p", "Attribute-inference risk: an outsider need not find a person's row to learn from their class."),
            table([], rows, "facts"),
            note(
                f"Shares are of the {counted(known, classes.noun)} whose value is known. An attacker who also learns "
                "how the columns go together can do better; ",
                tag("code", "fedanon evaluate"),
                " measures one.",
            ),
            figure(f"{column.name} in the whole view", _values_chart(inference, len(codes) - known)),
            _weakest(classes, weaknesses),
        )
    )


def _extent(classes: Classes, weakness: Weakness) -> str:
    size = int(classes.sizes[weakness.classes].sum())
    return (
        f"{counted(len(weakness.classes), 'class', 'classes')} with {counted(size, classes.noun)} "
        f"({percent(size, int(classes.sizes.sum()))} of the view)"
    )


def _weakest(classes: Classes, weaknesses: list[Weakness]) -> Markup:
    if not weaknesses:
        return tag("p", "No class has a single value, values that are all alike, or a strong skew.")
    rows = [
        [str(number), _who(classes.labels(number)), f"{classes.sizes[number]:,}", finding]
        for weakness in weaknesses
        for number, finding in zip(weakness.classes.tolist(), weakness.findings, strict=False)
    ]
    headings = ["Class", "Who is in it", "Size", "Known values"]
    return figure("Examples of the classes behind the warnings", table(headings, rows, "examples"))


def _who(labels: dict[str, str]) -> str:
    return shortened("; ".join(f"{name} {label}" for name, label in labels.items() if label != ROOT), 200) or "anyone"


def _values_chart(inference: Inference, missing: int) -> Markup:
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
