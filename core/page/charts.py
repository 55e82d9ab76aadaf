"""Inline SVG charts. Labels stand in table cells beside the marks, so that long ones wrap and sheets break cleanly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

from markupsafe import Markup

from fedanon.core.page.markup import Content, percent, shortened, tag
from fedanon.core.spec.domain import plain


class Bar(NamedTuple):
    label: str
    value: float
    text: Content
    style: str = "mark"


class Interval(NamedTuple):
    label: str
    value: float | None
    low: float
    high: float
    text: Content


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, low: float, high: float, shares: bool = False) -> Self:
        """Round ticks that cover a range, found in decimals so that all platforms agree."""
        start, stop = Decimal(repr(low)), Decimal(repr(high if high > low else low + (0.01 if shares else 1)))
        rough = (stop - start) / 5
        step = next(step for n in (1, 2, 5, 10) if (step := Decimal(n).scaleb(rough.adjusted())) >= rough)
        ticks = [step * n for n in range(math.floor(start / step), math.ceil(stop / step) + 1)]
        names = {float(tick): f"{plain(tick * 100)}%" if shares else f"{Decimal(plain(tick)):,f}" for tick in ticks}
        return cls(float(ticks[0]), float(ticks[-1]), names)

    def share(self, value: float) -> float:
        return (value - self.low) / ((self.high - self.low) or 1)

    def at(self, value: float) -> str:
        return f"{100 * self.share(value):.1f}%"


def figure(caption: Content, *children: Content) -> Markup:
    return tag("figure", tag("figcaption", caption), *children)


def bar_chart(bars: Sequence[Bar], full: float | None = None) -> Markup:
    """Bars as long as their share of `full`, which by default is the largest value."""
    scale = Scale(0, full or max(bar.value for bar in bars), {})
    track = tag("rect", width="100%", height=11, y=3, class_="track") if full else None
    rows = (
        _row(bar.label, [track, tag("rect", width=scale.at(bar.value), height=11, y=3, class_=bar.style)], bar.text)
        for bar in bars
    )
    return tag("table", tag("tbody", rows), class_="chart")


def shares_chart(counts: Sequence[tuple[str, int]], rest: Sequence[tuple[str, int]] = ()) -> Markup:
    """The `rest` is grey, so that it is not taken for one more value."""
    whole = sum(count for _, count in (*counts, *rest))
    return bar_chart(
        [
            Bar(label, count, [f"{count:,} ", tag("small", percent(count, whole))], style)
            for style, own in (("mark", counts), ("rest", rest))
            for label, count in own
        ]
    )


def interval_chart(intervals: Sequence[Interval], scale: Scale) -> Markup:
    """A dot for each value, on a line from one end of its interval to the other."""
    grid = [tag("line", x1=scale.at(x), x2=scale.at(x), y2="100%", class_="grid" if x else "zero") for x in scale.ticks]
    rows = []
    for label, value, low, high, text in intervals:
        reach = tag("line", x1=scale.at(low), x2=scale.at(high), y1="50%", y2="50%", class_="reach")
        dot = None if value is None else tag("circle", cx=scale.at(value), cy="50%", r=2.5, class_="mark")
        rows.append(_row(label, [grid, reach, dot], text))
    ticks = list(scale.ticks.items())
    if sum(len(name) for _, name in ticks) > 30:
        ticks = [ticks[0], ticks[-1]]
    axis = _row("", [tag("text", name, x=scale.at(x), y=13, text_anchor="middle") for x, name in ticks], "")
    return tag("table", tag("tbody", rows, axis), class_="chart wide")


def _row(label: str, marks: Content, text: Content) -> Markup:
    # The numbers stand beside the marks, so a screen reader loses nothing by skipping them.
    drawing = tag("svg", marks, width="100%", height=17, aria_hidden="true")
    return tag("tr", tag("th", shortened(label), scope="row"), tag("td", drawing), tag("td", text, class_="number"))
