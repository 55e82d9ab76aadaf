"""`event_is`: which of a column's values is the event. The order of the values never decides it."""

import json
from typing import Annotated

from pydantic import BeforeValidator

from fedanon.core.errors import InputError
from fedanon.core.spec.column import Column, Text
from fedanon.core.spec.domain import DateDomain
from fedanon.core.spec.keys import Ask, Key
from fedanon.core.spec.model import quoted, suggestion

MOST_VALUES = 1000
# Each pair has the event second.
_PLAIN_PAIRS = (("no", "yes"), ("0", "1"), ("false", "true"))

# The key, as any table declares it: `event_is: EventIs = None`.
EventIs = Annotated[
    Text | None,
    BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value),
    Key(harmless="it only names one of a column's values", ask=Ask("The event is", "unless it is yes", among="values")),
]


def event_code(column: Column, event_is: str | None, place: str) -> int:
    """The code of the value that is the event. Every other value is its absence. `place` starts an InputError."""
    domain = column.domain
    if isinstance(domain, DateDomain) or not 2 <= domain.size <= MOST_VALUES:
        raise InputError(
            f"{place}: the event {column.name} must be a flag, or have 2 to {MOST_VALUES:,} values. Choose another."
        )
    labels = [domain.label(code) for code in range(domain.size)]
    folded = [label.casefold() for label in labels]
    if event_is is None:
        for absent, present in _PLAIN_PAIRS:
            if sorted(folded) == sorted((absent, present)):
                return folded.index(present)
        choices = " or ".join(f"event_is = {quoted(label)}" for label in labels[:4])
        raise InputError(f"{place}: say which value of {column.name} is the event. Add {choices}.")
    if event_is in labels:
        return labels.index(event_is)
    if folded.count(event_is.casefold()) == 1:
        return folded.index(event_is.casefold())
    raise InputError(
        f"{place}: event_is = {quoted(event_is)} is no value of {column.name}. {suggestion(event_is, labels)}"
    )


def event_name(column: Column, code: int) -> str:
    """As a plan, a report and a table name it, such as "status=Deceased"."""
    return f"{column.name}={column.domain.label(code)}"
