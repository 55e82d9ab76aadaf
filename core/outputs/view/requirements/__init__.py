"""What every class must meet beside its size. To add a requirement, write a module like these and use it here."""

import numpy as np

from fedanon.core.outputs.view.requirements.base import Counts, Requirement
from fedanon.core.outputs.view.requirements.closeness import Closeness
from fedanon.core.outputs.view.requirements.distinct import Distinct
from fedanon.core.outputs.view.requirements.entropy import Entropy
from fedanon.core.outputs.view.requirements.likeness import Likeness
from fedanon.core.outputs.view.requirements.ordered import OrderedCloseness
from fedanon.core.outputs.view.requirements.recursive import Recursive
from fedanon.core.outputs.view.requirements.share import Share, frequency
from fedanon.core.spec.column import Column
from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.view import exact

__all__ = ["Counts", "Requirement", "beyond_domain", "requirements_of"]


def requirements_of(column: Column) -> tuple[Requirement, ...]:
    """What the column's rules ask for, in the order in which the trustees test them."""
    rules, domain, found = column.rules, column.domain, list[Requirement]()
    if rules.l and rules.diversity == "distinct":
        found.append(Distinct(int(rules.l)))
    if rules.l and rules.diversity == "frequency":
        found.append(frequency(exact(rules.l)))
    if rules.alpha:
        promise = f"no value makes up more than {100 * rules.alpha:g}%"
        found.append(Share(f"alpha = {rules.alpha:g}", promise, exact(rules.alpha)))
    if rules.l and rules.diversity == "entropy":
        found.append(Entropy(exact(rules.l)))
    if rules.l and rules.c and rules.diversity == "recursive":
        found.append(Recursive(exact(rules.c), int(rules.l)))
    if rules.t is not None:
        t = exact(rules.t)
        found.append(OrderedCloseness(t, max(domain.size - 1, 1)) if isinstance(domain, NumberDomain) else Closeness(t))
    if rules.beta is not None:
        found.append(Likeness(exact(rules.beta)))
    return tuple(found)


def beyond_domain(column: Column) -> str | None:
    """Why no data at all can meet the column's rules, if so. No table meets them more easily than an even one."""
    size = column.domain.size
    even = Counts(np.ones((size, 1, 1), np.int64), size, np.arange(size)[:, None], np.ones(size, np.int64))
    for rule in requirements_of(column):
        if rule.pooled and not rule.shown(even).all():
            return f"no data can meet {rule.name} on {column.name}, which has only {size:,} value{'s' * (size > 1)}"
    return None
