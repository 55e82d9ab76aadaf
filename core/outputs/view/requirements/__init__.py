"""What every class must meet beside its size. To add a requirement, write one module like these and list it."""

import numpy as np

from fedanon.core.outputs.view.requirements import closeness, distinct, entropy, likeness, ordered, recursive, share
from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.core.spec.column import Column

__all__ = ["Counts", "Requirement", "beyond_domain", "requirements_of"]

_MODULES = (distinct, share, entropy, recursive, closeness, ordered, likeness)


def requirements_of(column: Column) -> tuple[Requirement, ...]:
    """What the column's rules ask for, in the order in which the trustees test them."""
    return tuple(requirement for module in _MODULES for requirement in module.asked(column))


def beyond_domain(column: Column) -> str | None:
    """Why no data at all can meet the column's rules, if so. No table meets them more easily than an even one."""
    size = column.domain.size
    even = Counts(np.ones((size, 1, 1), np.int64), size, np.arange(size)[:, None], np.ones(size, np.int64))
    for rule in requirements_of(column):
        if rule.pooled and not rule.shown(even).all():
            return f"no data can meet {rule.name} on {column.name}, which has only {size:,} value{'s' * (size > 1)}"
    return None
