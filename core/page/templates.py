"""The Jinja environment of every page. In it a value is text unless a template made it.

A template lies beside the code that fills it, in any folder, and can import or extend those in this one.
Each member compiles them in every process, so keep them few and small.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from fedanon.core.page.wording import counted, percent, shortened
from fedanon.core.text import printable

_NUMBER = re.compile(r"[<>]?[\d,.]+%?|-")
_PLAIN_FOOTER = re.compile(r"[A-Za-z0-9 .,:]*")


def _harmless(value: object) -> str:
    """What a template prints, without characters that steer or reorder. Jinja escapes it afterwards."""
    if isinstance(value, Markup):
        # Filters such as `join` can put a user's text into markup, so only its line breaks are left alone.
        return Markup("\n".join(map(printable, value.split("\n"))))
    return printable(str(value))


def _number_columns(rows: Sequence[Sequence[str]]) -> list[bool]:
    """For each column, whether it holds only numbers."""
    return [all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)]


ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_harmless,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
ENVIRONMENT.filters.update(
    counted=counted,
    percent=percent,
    shortened=shortened,
    thousands="{:,}".format,
    number_columns=_number_columns,
)


@cache
def template(path: Path) -> Template:
    """The template in this file, compiled once. Call it at import, so that forked members share the work."""
    return FileSystemLoader(path.parent).load(ENVIRONMENT, path.name, ENVIRONMENT.make_globals(None))


def fragment(source: Template, /, **values: object) -> Markup:
    """A piece of a page, which another template prints as it is."""
    return Markup(source.render(values))


def page(source: Template, /, *, title: str, footer: str, **values: object) -> bytes:
    """A whole document, from a template that extends page.jinja. `footer` is printed on every sheet."""
    # The footer stands in the style sheet, where escaping for HTML protects nothing.
    if not _PLAIN_FOOTER.fullmatch(footer):
        raise ValueError("a page's footer takes only letters, digits, spaces and . , :")
    return f"{source.render(values, title=title, footer=footer)}\n".encode()


# A template imports these only when it is rendered, which would be once in each forked member.
for _shared in ("page.jinja", "page.css", "macros.jinja"):
    ENVIRONMENT.get_template(_shared)
