"""The least change to a policy after which it allows some releases.

Keys are not listed here: each is tried against the policy's own objections, so an output's new key needs no word.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import ValidationError

from fedanon.core.errors import RefusedError
from fedanon.core.outputs import outputs_of, seated
from fedanon.core.spec.coarsening import level_of
from fedanon.core.spec.column import CategorySettings, Column, DateSettings, NumberSettings
from fedanon.core.spec.dictionary import Dictionary
from fedanon.core.spec.keys import values_in
from fedanon.core.spec.release import Release
from fedanon.core.spec.spelling import heading_key
from fedanon.core.spec.view import exact
from fedanon.party.books.fits import Fits, used
from fedanon.party.node.policy import Policy, roles_needed
from fedanon.party.node.terms import Terms
from fedanon.party.node.timeline_rules import to_events
from fedanon.party.outputs.sides import costs_of

# Who decides, and what is true of the patients, only the site can say.
NEVER_PROPOSED = frozenset(
    {"approve", "approvers", "count_allowance", "counts_beside_views", "one_row_per_person", "shares_patients"}
)


@dataclass(frozen=True)
class Circumstances:
    """In which the releases would be made. The data set's budget is in `state`."""

    sites: int
    four_seats: bool
    state: Path
    dataset: str
    dictionary: Dictionary | None = None


def widened(policy: Policy, terms: Terms, releases: Sequence[Release], at: Circumstances) -> Policy:
    """What no key can allow stays refused, and `objections_to` then says so."""
    releases = [seated(release, at.sites, at.four_seats) for release in releases]
    policy = _with(policy, **_named_outright(policy, terms, releases, at)) or policy
    policy = _with_fits_for(releases, _with_budget_for(releases, policy, at), at)
    for key in Policy.model_fields:
        if key not in NEVER_PROPOSED and _objections(policy, releases, at):
            policy = _widened_at(key, policy, releases, at)
    return policy


def objections_to(policy: Policy, releases: Sequence[Release], at: Circumstances) -> list[str]:
    """Those of the policy, the dictionary and the budget."""
    releases = [seated(release, at.sites, at.four_seats) for release in releases]
    found = _objections(policy, releases, at)
    if at.dictionary:
        found += [f"{one.name}: {objection}" for one in releases for objection in at.dictionary.objections(one)]
    return [*found, *_of_budget(policy, releases, at)]


def _objections(policy: Policy, releases: Sequence[Release], at: Circumstances) -> list[str]:
    launcher = next(iter(policy.launchers), "a member")
    return [
        f"{one.name}: {objection}"
        for one in releases
        for objection in (
            *policy.objections(one, launcher, at.sites, at.four_seats),
            *to_events(one, policy, at.dictionary),
        )
    ]


def _of_budget(policy: Policy, releases: Sequence[Release], at: Circumstances) -> list[str]:
    try:
        if costs := [cost for release in releases for cost in costs_of(release)]:
            policy.budget(at.state, at.dataset).check(*costs)
    except RefusedError as refusal:
        return [str(refusal)]
    return []


def _named_outright(policy: Policy, terms: Terms, releases: Sequence[Release], at: Circumstances) -> dict[str, Any]:
    columns = {name: list(roles) for name, roles in policy.columns.items()}
    uses = [(name, role) for name, roles in terms.columns.items() for role in roles]
    agreed = at.dictionary.timeline.sets if at.dictionary else {}
    for release in releases:
        uses += (own := roles_needed(release))
        sets = release.timeline.sets
        uses += [(sets[name].table, role) for name, role in own if name in sets and name not in agreed]
    for name, role in uses:
        if role not in columns.setdefault(name, []):
            columns[name].append(role)
    keys = {"launchers": list(dict.fromkeys([*policy.launchers, *terms.launchers])), "columns": columns}
    ids = [release.person.id for release in releases if release.person]
    # An id that the site has chosen stays: another might be a visit's, and would not be the ledger's.
    return keys | {"person": ids[0], "one_row_per_person": False} if ids and not policy.person else keys


def _with_budget_for(releases: Sequence[Release], policy: Policy, at: Circumstances) -> Policy:
    """Enough for each release once, beside what is spent or set aside. A price can depend on the budget's size."""
    costs = [cost for release in releases for cost in costs_of(release)]
    for _ in range(3):
        if not _of_budget(policy, releases, at):
            break
        budget = policy.budget(at.state, at.dataset)
        price, (epsilon, delta) = budget.price_of(*costs), budget.spent()
        needed = {
            "budget_epsilon": epsilon + budget.allowance_left() + price.epsilon,
            "budget_delta": delta + price.delta,
        }
        policy = _with(policy, **{key: max(getattr(policy, key), _rounded_up(needed[key])) for key in needed}) or policy
    return policy


def _with_fits_for(releases: Sequence[Release], policy: Policy, at: Circumstances) -> Policy:
    """Enough for each release once, beside the fits that have been made."""
    asked = sum(output.demands.fits for release in releases for output in outputs_of(release))
    needed = asked and asked + used(Fits(at.state, at.dataset).entries())
    return _with(policy, most_fits=max(dict(policy)["most_fits"], needed)) or policy


def _rounded_up(amount: Fraction) -> float:
    """To four digits."""
    return float(Context(prec=4, rounding=ROUND_CEILING).divide(amount.numerator, amount.denominator))


def _widened_at(key: str, policy: Policy, releases: Sequence[Release], at: Circumstances) -> Policy:
    """With the value of this one key that leaves the fewest objections, and among those the nearest."""

    def left(value: Any) -> float:
        changed = _with(policy, **{key: value})
        return len(_objections(changed, releases, at)) if changed else math.inf

    now, annotation = getattr(policy, key), Policy.model_fields[key].annotation
    best: Any
    if isinstance(now, bool):
        best = min([now, not now], key=left)
    elif isinstance(now, list):
        added = [entry for entry in _entries(get_args(annotation)[0], releases) if entry not in now]
        if (fewest := left([*now, *added])) >= left(now):
            return policy
        for entry in list(added):
            if left([*now, *(others := [other for other in added if other != entry])]) <= fewest:
                added = others
        best = [*now, *added]
    elif key == "finest":
        best = policy.model_dump(exclude_none=True)[key]
        for name in now:
            without = {other: finest for other, finest in best.items() if other != name}
            best = min([best, *(best | {name: one} for one in _details(name, releases)), without], key=left)
    elif isinstance(now, int | float | None):
        numbers = sorted(_numbers(releases, at), key=lambda number: -number if now is None else abs(number - now))
        best = min([now, *numbers, None], key=left)
    else:
        return policy
    return policy if best == now else _with(policy, **{key: best}) or policy


def _with(policy: Policy, **keys: Any) -> Policy | None:
    """None if these keys cannot have such values."""
    try:
        return Policy.model_validate(dict(policy) | keys)
    except ValidationError:
        return None


def _entries(kind: Any, releases: Sequence[Release]) -> list[Any]:
    """What a list of this kind may lack: one of its fixed words, a column that is read, or a group of those."""
    if words := [word for word in get_args(kind) if isinstance(word, str)]:
        return words
    if get_origin(kind) is not list:
        sets = [(name, events.table) for release in releases for name, events in release.timeline.sets.items()]
        read = _sources(column for release in releases for column in _read_by(release))
        return list(dict.fromkeys([*read, *(name for pair in sets for name in pair)]))
    groups = [
        tuple(_sources(release.columns[name] for name in group))
        for release in releases
        for value in _values(release)
        for group in (value if isinstance(value, list) else ())
        if isinstance(group, list) and all(isinstance(name, str) and name in release.columns for name in group)
    ]
    return list(map(list, dict.fromkeys(groups)))


def _numbers(releases: Sequence[Release], at: Circumstances) -> set[float]:
    """Those that a limit may have to meet. 1 is the limit that asks for nothing."""
    found: list[Any] = [1, at.sites]
    for release in releases:
        found += _values(release)
        found += [value for column in release.columns.values() for _, value in values_in(column.settings)]
        found.append(float(sum(exact(output.demands.epsilon) for output in outputs_of(release))))
    return {int(number) if number == int(number) else number for number in found if _is_number(number)}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _details(name: str, releases: Sequence[Release]) -> Iterator[dict[str, Any]]:
    """The detail in which each column reads this source, as `finest` says it."""
    for column in (column for release in releases for column in release.columns.values()):
        if heading_key(name) in map(heading_key, column.sources):
            if isinstance(settings := column.settings, NumberSettings):
                yield {"step": float(settings.step or 1)}
            elif isinstance(settings, DateSettings):
                yield {"unit": settings.unit}
            elif isinstance(settings, CategorySettings):
                yield {"level": level_of(settings)}


def _values(release: Release) -> list[Any]:
    return [value for table in release.tables.values() for _, value in values_in(table)]


def _read_by(release: Release) -> list[Column]:
    return [*release.columns.values(), *(condition.column for condition in release.cohort)]


def _sources(columns: Iterable[Column]) -> list[str]:
    return list(dict.fromkeys(name for column in columns for name in column.sources))
