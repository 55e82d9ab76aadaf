"""HTML in which every string is text unless it was built here, and numbers that read the same on every platform."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

from markupsafe import Markup, escape

Content = str | None | Iterable["Content"]

# Controls and changes of writing direction. They are listed because `isprintable` varies with Python's Unicode tables.
_HIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_NUMERIC = re.compile(r"[<>]?[\d,.]+%?|-")


def visible(text: str) -> str:
    """Text that can neither steer a terminal nor reorder its neighbours."""
    return _HIDDEN.sub(" ", text)


def joined(*parts: Content) -> Markup:
    pieces = (
        part if isinstance(part, Markup) else escape(visible(part)) if isinstance(part, str) else joined(*part)
        for part in parts
        if part is not None
    )
    return Markup("".join(pieces))


def tag(name: str, *children: Content, **attributes: object) -> Markup:
    """An element. `class_` stands for `class`, `aria_label` for `aria-label`, and None leaves an attribute out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(visible(str(value)))}"'
        for key, value in attributes.items()
        if value is not None
    )
    end = "\n" * (name in ("tr", "p", "li", "section", "figure", "h1", "h2", "h3"))
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>{end}")


def section(heading: str, *children: Content) -> Markup:
    return tag("section", tag("h2", heading), *children)


def note(*text: Content) -> Markup:
    return tag("p", *text, class_="note")


def bullets(items: Iterable[Content]) -> Markup:
    return tag("ul", (tag("li", item) for item in items))


def table(headings: Sequence[str], rows: Sequence[Sequence[Content]], class_: str | None = None) -> Markup:
    """A column that holds only numbers is set flush right."""
    styles = [
        "number" if all(isinstance(cell, str) and _NUMERIC.fullmatch(cell) for cell in column) else None
        for column in zip(*rows, strict=True)
    ]

    def line(name: str, cells: Sequence[Content]) -> Markup:
        return tag("tr", (tag(name, cell, class_=style) for cell, style in zip(cells, styles, strict=True)))

    head = tag("thead", line("th", headings)) if headings else None
    return tag("table", head, tag("tbody", (line("td", row) for row in rows)), class_=class_)


def page(title: str, footer: str, *body: Content) -> bytes:
    """A document that can load and run nothing. `footer` is printed on every sheet, and is never a user's text."""
    assert re.fullmatch(r"[A-Za-z0-9 .,:]*", footer)
    style = (Path(__file__).parent / "page.css").read_text(encoding="utf-8").replace("FOOTER", footer)
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>\n{style}</style></head>\n<body>{tag('main', *body)}</body></html>\n"
    ).encode()


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def percent(part: float, whole: float = 1) -> str:
    """To a tenth of a point. Only none is 0%, and only all is 100%."""
    share = Fraction(part) / Fraction(whole)
    tenths = round(share * 1000)
    if tenths in (0, 1000) and share not in (0, 1):
        return ">99.9%" if tenths else "<0.1%"
    return f"{tenths / 10:g}%" if tenths in (0, 1000) else f"{tenths / 10:,.1f}%"


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
