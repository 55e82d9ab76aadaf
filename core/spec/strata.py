"""A column's `strata`: the cuts that a study needs."""

from datetime import date
from decimal import Decimal

from fedanon.core.errors import InputError
from fedanon.core.spec.domain import Domain, NumberDomain, plain

# Every class that spans several strata is offered a cut for each.
MAX_STRATA = 64

Declared = bool | list[float] | list[date]


def strata_starts(place: str, declared: Declared, domain: Domain) -> tuple[int, ...]:
    """Where each stratum but the first starts, in order. In a category, each value is a stratum."""
    starts: set[int] = set()
    if isinstance(domain, NumberDomain) and isinstance(declared, list):
        starts = {_start(place, limit, domain) for limit in declared}
    elif declared:
        starts = set(range(1, domain.size))
    if len(starts) >= MAX_STRATA:
        raise InputError(
            f"{place}.strata: makes {len(starts) + 1:,} strata, and the limit is {MAX_STRATA}. "
            "Give fewer limits or values, or a higher finest."
        )
    return tuple(sorted(starts))


def _start(place: str, limit: float | date, domain: NumberDomain) -> int:
    spelled = limit.isoformat() if isinstance(limit, date) else limit
    try:
        if 0 < (code := domain.code_at(spelled)) < domain.size:
            return code
    except ValueError:
        pass
    shown = spelled if isinstance(spelled, str) else plain(Decimal(str(spelled)))
    choice = f"Choose one from {domain.edge(1)} to {domain.edge(domain.size - 1)}" if domain.size > 1 else "Remove it"
    raise InputError(f"{place}.strata: {shown} is not where one bin ends and the next starts. {choice}.")
