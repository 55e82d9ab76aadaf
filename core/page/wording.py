"""Numbers and long labels in words that read the same on every platform. Terminals use these too."""

from collections.abc import Iterable
from fractions import Fraction


def counted(number: int, one: str, many: str = "") -> str:
    """The number with its noun: "1 class", "1,200 classes". `many` is needed only where an "s" will not do."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(words: Iterable[str], last: str = "and") -> str:
    """As in a sentence: "age, sex and town"."""
    *others, final = list(words) or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def percent(part: float, whole: float = 1) -> str:
    """To a tenth of a point. Only none is 0%, and only all is 100%."""
    share = Fraction(part) / Fraction(whole)
    tenths = round(share * 1000)
    if tenths in (0, 1000) and share not in (0, 1):
        return ">99.9%" if tenths else "<0.1%"
    return f"{tenths / 10:g}%" if tenths in (0, 1000) else f"{tenths / 10:,.1f}%"


def duration(seconds: float) -> str:
    """In whole units, of the largest kind that it has two of: "40 seconds", "3 hours"."""
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), units[-1])
    return counted(max(round(seconds / length), 1), unit)


def shortened(text: str, length: int = 80) -> str:
    """At most `length` characters, of which the last shows that some were cut."""
    return text if len(text) <= length else text[: length - 1] + "…"
