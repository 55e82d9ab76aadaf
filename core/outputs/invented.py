"""Invented cells, which show an officer what an output will look like. They come from a column's definition alone."""

from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import CategoryDomain, DateDomain

MOST_COLUMNS = 6


def value(column: Column, row: int) -> str:
    """Neighbouring rows differ."""
    domain = column.domain
    if isinstance(domain, CategoryDomain):
        return domain.values[row * max(domain.size // 3, 1) % domain.size]
    code = (domain.size // 4 + row * max(domain.size // 5, 1)) % domain.size
    if domain.stepped:
        return f"{domain.edge(code)} to under {domain.edge(code + 1)}"
    return domain.label(code) if isinstance(domain, DateDomain) else str(domain.edge(code))


def group(column: Column) -> str:
    """A range or a wider category, as a group of persons shares it."""
    domain = column.domain
    if isinstance(domain, CategoryDomain):
        return domain.names[min(1, len(domain.names) - 2)][0]
    first = domain.size // 2
    return f"{domain.edge(first)} to {domain.edge(min(first + max(domain.size // 10, 1), domain.size))}"
