"""What a chart shows, and where. Labels stand in table cells, so that long ones wrap and sheets break cleanly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Self

from fedanon.core.page.wording import percent
from fedanon.core.spec.domain import plain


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
