"""The report's figures of a study's results: survival curves with their bands, and forest plots."""

import csv
import io
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fedanon.core.outputs.statistics.counters import QueryLayout, group_name
from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template
from fedanon.core.spec.domain import NumberDomain, plain

MOST_CURVES = 6
WIDTH, HEIGHT = 640, 270
LEFT, RIGHT, TOP, BOTTOM = 48, 620, 10, 230
# Curves differ in their dashes as well as in colour, for readers and printers without it.
_STYLES = (
    ("#23608f", "none"),
    ("#c25a00", "7 3"),
    ("#2b7a4b", "2 2"),
    ("#8a3f8f", "9 3 2 3"),
    ("#1c2430", "4 4"),
    ("#a8324a", "12 4"),
)
_CURVES, _FOREST = (template(Path(__file__).with_name(f"{name}.jinja")) for name in ("curves", "forest"))


def curves(layout: QueryLayout, heading: dict[str, Any], data: bytes) -> Markup:
    """One step curve for each group that has any value, with a band for its intervals."""
    rows, bins = _rows(data), layout.kind.cells()
    times = layout.kind.domains[layout.query.time or ""]
    assert isinstance(times, NumberDomain)
    start = float(times.minimum)
    axis = Scale.around(start, float(rows[-1][-4]))
    groups = {
        group_name(name): rows[first : first + bins]
        for name, first in zip(product(*layout.labels), range(0, len(rows), bins), strict=True)
    }
    drawn = {name: [row[-4:] for row in own if row[-3]] for name, own in groups.items() if own[0][-3]}

    def x(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * axis.share(time), 1)

    def y(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    def steps(points: list[list[str]], column: int) -> list[str]:
        """A value is known at its bin's end, and holds until the next."""
        corners, level = [f"{x(start)},{y(1)}"], y(1)
        for point in points:
            corners.append(f"{x(float(point[0]))},{level}")
            corners.append(f"{x(float(point[0]))},{(level := y(float(point[column])))}")
        return corners

    series = [
        {
            "name": name,
            "colour": colour,
            "dashes": dashes,
            "line": steps(points, 1),
            "band": steps(points, 2) + steps(points, 3)[::-1],
            "last": points[-1],
        }
        for (name, points), (colour, dashes) in zip(drawn.items(), _STYLES, strict=False)
    ]
    return fragment(
        _CURVES,
        query=layout.query,
        heading=heading,
        series=series,
        not_drawn=max(len(drawn) - MOST_CURVES, 0),
        undetermined=len(groups) - len(drawn),
        frame={"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "bottom": BOTTOM},
        x_ticks=[(name, x(tick)) for tick, name in axis.ticks.items()],
        y_ticks=[(f"{percent}%", y(percent / 100)) for percent in range(0, 101, 25)],
    )


def forest(layout: QueryLayout, heading: dict[str, Any], data: bytes) -> Markup:
    """Each term's ratio and interval, on a logarithmic axis. Decimal's logarithm is the same on every platform."""
    results = [row[-3:] for row in _rows(data)]
    # A ratio under 0.0001 is published as 0.
    logs = [
        [float(max(Decimal(end), Decimal("0.0001")).log10()) for end in ends] if ends[0] else [] for ends in results
    ]
    low, high = min([-0.31, *(own[1] for own in logs if own)]), max([0.31, *(own[2] for own in logs if own)])
    ticks = [
        Decimal(digit).scaleb(power) for power in range(-4, 8) for digit in ((1, 2, 5) if high - low < 2.5 else (1,))
    ]
    scale = Scale(low, high, {float(tick.log10()): plain(tick) for tick in ticks if low <= tick.log10() <= high})
    terms = [
        {"name": detail["term"], "logs": own, "shown": [f"{float(end):.3g}" for end in ends] if own else []}
        for detail, own, ends in zip(layout.kind.details(), logs, results, strict=True)
    ]
    firsts = [f"{name}={layout.kind.domains[name].label(0)}" for name in layout.query.covariates]
    return fragment(_FOREST, query=layout.query, heading=heading, terms=terms, scale=scale, firsts=firsts)


def _rows(data: bytes) -> list[list[str]]:
    return list(csv.reader(io.StringIO(data.decode(), newline="")))[1:]


DRAWINGS = {"curves": curves, "forest": forest}
