"""What a chart shows, and where. Labels stand in table cells, so that long ones wrap and sheets break cleanly."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, Self

from markupsafe import Markup

from fedanon.core.page.templates import fragment, template
from fedanon.core.page.wording import percent
from fedanon.core.spec.domain import plain

WIDTH, HEIGHT = 380, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 372, 10, 192
MOST_TICKS = 8

# Lines differ in their dots as well as in colour, for readers and printers without it.
_LINES = (("#23608f", "●"), ("#c25a00", "■"), ("#2b7a4b", "▲"), ("#8a3f8f", "◆"), ("#1c2430", "▼"), ("#a8324a", "○"))
_LEVELS = ("2 3", "8 3")
_TEMPLATE = template(Path(__file__).with_name("lines.jinja"))


@dataclass(frozen=True)
class Scale:
    """An axis from `low` to `high`, with the label of each tick by its value."""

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
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / ((self.high - self.low) or 1)

    def at(self, value: float) -> str:
        """The same as an SVG length."""
        return f"{100 * self.share(value):.1f}%"


class Bar(NamedTuple):
    """`text` stands beside the bar, and `aside` after it in grey. `style` is a class of page.css."""

    label: str
    value: float
    text: str
    aside: str = ""
    style: str = "mark"


@dataclass(frozen=True)
class BarChart:
    """What the macro `bars` draws. With `full`, each bar lies on a track that stands for that value."""

    bars: Sequence[Bar]
    full: float | None = None

    def width(self, bar: Bar) -> str:
        """The bar's share of `full`, or else of the largest value, as an SVG length."""
        return Scale(0, self.full or max(other.value for other in self.bars), {}).at(bar.value)


def shares_chart(counts: Sequence[tuple[str, int]], rest: Sequence[tuple[str, int]] = ()) -> BarChart:
    """A bar for each label and count. The `rest` is grey, so that it is not taken for one more value."""
    whole = sum(count for _, count in (*counts, *rest))
    return BarChart(
        [
            Bar(label, count, f"{count:,}", percent(count, whole), style)
            for style, own in (("mark", counts), ("rest", rest))
            for label, count in own
        ]
    )


def line_chart(
    setting: str, steps: Sequence[float], lines: Mapping[str, Mapping[float, float]], levels: Mapping[str, float]
) -> Markup:
    """Steps are evenly spaced. `levels` are drawn right across, and take the place of zero."""
    shares = [*levels.values(), *(share for line in lines.values() for share in line.values())]
    scale = Scale.around(min(shares) if levels else 0, max(shares), shares=True)
    x = {step: round(LEFT + (RIGHT - LEFT) * (n + 0.5) / len(steps), 1) for n, step in enumerate(steps)}

    def y(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * scale.share(share), 1)

    series = [
        {"name": name, "colour": colour, "dot": dot, "points": [(x[at], y(line[at])) for at in steps if at in line]}
        for (name, line), (colour, dot) in zip(lines.items(), cycle(_LINES))
    ]
    named_steps = steps[:: 1 + (len(steps) - 1) // MOST_TICKS]
    return fragment(
        _TEMPLATE,
        setting=setting,
        frame={"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "bottom": BOTTOM},
        x_ticks=[(f"{step:g}", x[step]) for step in named_steps],
        y_ticks=[(name, y(tick), tick == 0) for tick, name in scale.ticks.items()],
        series=series,
        levels=[(name, y(share), dashes) for (name, share), dashes in zip(levels.items(), cycle(_LEVELS))],
    )
