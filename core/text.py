"""Other people's text, made harmless for a terminal, a log, a page or a spreadsheet."""

import re

_FORMULA = re.compile(r"'*([=+@\t\r]|(?!-[0-9]+(\.[0-9]+)?(\|\?)?$)-)")


def as_text(label: str) -> str:
    """A label that no spreadsheet will run as a formula. One that looks quoted is quoted again, to stay distinct."""
    return f"'{label}" if _FORMULA.match(label) else label
