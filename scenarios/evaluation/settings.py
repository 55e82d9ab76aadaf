"""The release under other values of k, ℓ and ε. Each variant passes the same checks as a release file."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fedanon.core.errors import InputError
from fedanon.core.release.load import parse_release
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release
from fedanon.core.spec.view import Rules

USUAL_K = (5, 10, 25, 50)
USUAL_L = (1, 3)
USUAL_EPSILON = (0.1, 0.3, 1, 3)
MOST_STAND_IN_CELLS = 20_000


def chosen(given: Sequence[float], usual: Iterable[float], own: float | None) -> list[float]:
    return sorted(set(given or (*usual, *([own] if own else []))))


def with_view(release: Release, secret: Column | None, k: int, l: float, randomize: float | None = None) -> Release:
    """ℓ and `randomize` are the attacked column's alone. An ℓ of 1 is none. All persons count as new."""
    document = _without(release.document, "statistics", "model")
    document["view"] = _without(document["view"], "persons", *Rules.model_fields) | {"k": k}
    document["columns"] = {column.name: document["columns"][column.name] for column in release.quasi}
    for column in release.sensitive:
        own = release.document["columns"][column.name] | column.rules.model_dump(exclude_unset=True)
        if column is secret and randomize:
            own = _without(own, *Rules.model_fields) | {"randomize": randomize}
        elif column is secret:
            own = _without(own, "randomize")
            own = own | {"l": l} if l != 1 else _without(own, "l", "diversity", "c")
        document["columns"][column.name] = own
    for name in document.get("cohort", ()):
        document["columns"].setdefault(name, release.document["columns"][name])
    rule = f" with --randomize {randomize:g}" if randomize else f" with --l {l:g}" * (l != 1)
    return _parsed(document, f"--k {k}{rule}")


def with_epsilon(release: Release, epsilon: float) -> Release:
    statistics = _without(release.document["statistics"], "sites_per_person") | {"epsilon": epsilon}
    statistics |= {"sites_per_person": limit} if (limit := release.statistics.sites_per_person) else {}
    return _parsed(release.document | {"statistics": statistics}, f"--epsilon {epsilon:g}")


def with_stand_ins(release: Release, secret: Column | None, sites_per_person: int) -> Release:
    """For a release without statistics: the sensitive column counted by each quasi-identifier that is not too fine."""
    beside = [secret] if secret else []
    width = secret.domain.size + 1 if secret else 1
    queries = [
        {"name": str(number), "kind": "count", "by": [other.name for other in (column, *beside)]}
        for number, column in enumerate(release.quasi)
        if (column.domain.size + 1) * width <= MOST_STAND_IN_CELLS
    ]
    if not queries:
        raise InputError("--epsilon: the columns have too many values to count by. Add [statistics] with your queries.")
    statistics = {"epsilon": 1, "sites_per_person": sites_per_person, "query": queries}
    return _parsed(release.document | {"statistics": statistics}, "--epsilon")


def _without(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in keys}


def _parsed(document: dict[str, Any], options: str) -> Release:
    try:
        return parse_release(json.dumps(document).encode())
    except InputError as error:
        raise InputError(f"{options}: {error}") from None
