"""An inline SVG chart of shares over the steps of a setting."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from markupsafe import Markup

from fedanon.core.page.charts import Scale
from fedanon.core.page.templates import fragment, template

WIDTH, HEIGHT = 380, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 372, 10, 192
MOST_TICKS = 8

# Lines differ in their dots as well as in colour, for readers and printers without it.
_LINES = (("#23608f", "●"), ("#c25a00", "■"), ("#2b7a4b", "▲"), ("#8a3f8f", "◆"), ("#1c2430", "▼"), ("#a8324a", "○"))
_LEVELS = ("2 3", "8 3")
_TEMPLATE = template(Path(__file__).with_name("lines.jinja"))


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
