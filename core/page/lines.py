"""An inline SVG chart of shares over the steps of a setting."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from markupsafe import Markup

from fedanon.core.page.charts import Scale
from fedanon.core.page.markup import joined, tag

WIDTH, HEIGHT = 380, 230
LEFT, RIGHT, TOP, BOTTOM = 48, 372, 10, 192
MOST_TICKS = 8

# Lines differ in their dots as well as in colour, for readers and printers without it.
_LINES = (("#23608f", "●"), ("#c25a00", "■"), ("#2b7a4b", "▲"), ("#8a3f8f", "◆"), ("#1c2430", "▼"), ("#a8324a", "○"))
_LEVELS = ("2 3", "8 3")
_GREY = "#55606e"


def line_chart(
    setting: str, steps: Sequence[float], lines: Mapping[str, Mapping[float, float]], levels: Mapping[str, float]
) -> Markup:
    """Steps are evenly spaced. `levels` are drawn right across, and take the place of zero."""
    shares = [*levels.values(), *(share for line in lines.values() for share in line.values())]
    scale = Scale.around(min(shares) if levels else 0, max(shares), shares=True)
    x = {step: round(LEFT + (RIGHT - LEFT) * (n + 0.5) / len(steps), 1) for n, step in enumerate(steps)}

    def y(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * scale.share(share), 1)

    marks, keys = [tag("text", setting, x=(LEFT + RIGHT) / 2, y=HEIGHT - 4, text_anchor="middle")], []
    for tick, name in scale.ticks.items():
        marks.append(tag("line", x1=LEFT, x2=RIGHT, y1=y(tick), y2=y(tick), class_="grid" if tick else "zero"))
        marks.append(tag("text", name, x=LEFT - 6, y=round(y(tick) + 4, 1), text_anchor="end"))
    for step in steps[:: 1 + (len(steps) - 1) // MOST_TICKS]:
        marks.append(tag("text", f"{step:g}", x=x[step], y=BOTTOM + 16, text_anchor="middle"))
    for (name, line), (colour, dot) in zip(lines.items(), cycle(_LINES)):
        points = [(x[step], y(line[step])) for step in steps if step in line]
        marks.append(tag("polyline", points=" ".join(f"{a},{b}" for a, b in points), stroke=colour, class_="series"))
        marks += [tag("text", dot, x=a, y=b, fill=colour, class_="dot") for a, b in points]
        keys.append(_key(name, tag("text", dot, x=12, y=5, fill=colour, class_="dot"), stroke=colour))
    for (name, share), dashes in zip(levels.items(), cycle(_LEVELS)):
        marks.append(tag("line", x1=LEFT, x2=RIGHT, y1=y(share), y2=y(share), stroke=_GREY, stroke_dasharray=dashes))
        keys.append(_key(name, None, stroke=_GREY, stroke_dasharray=dashes))
    drawing = tag("svg", marks, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label="A plot of the table below")
    return joined(drawing, tag("p", keys, class_="keys"))


def _key(name: str, dot: Markup | None, **stroke: str) -> Markup:
    return tag("span", tag("svg", tag("line", x2=24, y1=5, y2=5, **stroke), dot, width=24, height=10), name)
