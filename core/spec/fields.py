"""The kinds of value that many keys take."""

import re
from datetime import date
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from fedanon.core.spec.limits import MAX_DIGITS, MAX_NAME
from fedanon.core.spec.model import UNPRINTABLE


def printable(text: str) -> str:
    if UNPRINTABLE.search(text):
        raise ValueError("must be one line, without a control character")
    return text


def as_day(text: object) -> date:
    """A day as a release spells it. Raises ValueError for anything else."""
    if not isinstance(text, str) or not re.fullmatch(r"(1[0-9]|2[0-9])\d\d-\d\d-\d\d", text, re.ASCII):
        raise ValueError("must be a day such as 2024-01-31, in the years 1000 to 2999")
    return date.fromisoformat(text)


def _day_or_column(text: object) -> date | str:
    """What starts with a digit is meant as a day, so that a mistyped one is not looked for among the columns."""
    if isinstance(text, str) and 0 < len(text) <= MAX_NAME and not text.lstrip()[:1].isdigit():
        return printable(text)
    return as_day(text)


# A code such as 1 may be written without quotes.
Text = Annotated[
    str,
    Field(max_length=MAX_NAME),
    AfterValidator(printable),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME), AfterValidator(printable)]
Day = Annotated[date, BeforeValidator(as_day)]
Bound = Annotated[float, Field(gt=-(10**MAX_DIGITS), lt=10**MAX_DIGITS)]
DayOrColumn = Annotated[date | str, PlainValidator(_day_or_column)]
