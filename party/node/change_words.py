"""What a change of policy or dictionary newly allows, in plain words.

The words come from comparing what the site has with what it would have, key by key. So whatever differs is shown,
also a key of which this file knows nothing, and nothing that the proposer says can shorten the list.
"""

import json
from collections.abc import Iterator
from typing import Any, get_args

from fedanon.core.release.definitions import MOST_LISTED, derivation, literal, values_of
from fedanon.core.spec.dictionary import Dictionary, fingerprint_of
from fedanon.core.spec.events import Kind
from fedanon.party.node.policy import Policy

_ROLES = {
    "quasi": "published for each patient, blurred to a range or group",
    "sensitive": "published exactly, for each patient in a group",
    "statistic": "used in totals and to choose patients",
    "order": "used to choose among a patient's rows",
    "confirm": "compared in secret, to test that ids are shared",
    "match": "compared in secret, to find the same patient at other sites",
}
# {old} and {new} are the values, and {added} is what a list gains.
_MEANINGS = {
    "launchers": "{added} may ask this site for releases.",
    "fewest_sites": "A release may be made by as few as {new} sites, where it took {old}.",
    "require_four_seats": "Releases may be made while one member with altered software could read all of this "
    "site's rows.",
    "allow_no_insiders": "A group need not hold against another hospital that knows its own patients in it.",
    "person": "Rows with the same {new} count as one patient.",
    "one_row_per_person": "It is no longer assumed that each row is a different patient.",
    "scopes": "Patients may be recognised across sites by: {added}.",
    "takes": "Values may be worked out over all of a patient's rows: {added}.",
    "derived": "Columns may be worked out from others: {added}.",
    "cohort": "{added} may decide which patients are in a study. Being in it then tells that about a patient.",
    "finest": "Columns may be read in more detail.",
    "least_k": "A patient may hide among as few as {new} persons, where it was {old}.",
    "forms": "A table may show more than each group's ranges, such as its exact means or all of its values: {added}.",
    "labels": "A group may be described in another way, such as by the exact categories of its patients: {added}.",
    "bounds": "A group's published range may end in another way: {added}.",
    "persons": "A table may be made of these patients, where new ones give one table after another: {added}.",
    "allow_means": "Each group's rounded means may be published, which tell more than its ranges.",
    "allow_layer": "If this site is the largest, it may get groups of its own, which show its own figures.",
    "diversities": "The variety of a group's sensitive values may be measured by a rule that may be weaker: {added}.",
    "largest_c": "A group's most common sensitive value may outweigh the others by more.",
    "largest_alpha": "A larger share of a group may have the same sensitive value, which makes it easier to guess.",
    "largest_t": "A group's sensitive values may differ more from everyone's, so being in it tells more.",
    "largest_beta": "Being in a group may raise the chance of a sensitive value by more.",
    "together": "One patient's values may be shown side by side for {added}. Whoever knows one may read the others.",
    "strata": "{added} may be kept exact wherever the groups are large enough.",
    "allow_follow_ups": "Later releases may add columns and patients to a table that has been published.",
    "allow_refinement": "Later releases may cut a published table's groups into smaller ones, which say more about "
    "the same patients.",
    "allow_linked_layer": "If this site is the largest, its patients who are also at another may be found out.",
    "allow_models": "Regressions and first tables may be published. They are blurred, but are not differentially "
    "private, and several of them can hint at one patient's outcome.",
    "most_fits": "All releases together may have {new} regressions and first tables, where it was {old}. Each further "
    "one can hint more at one patient's outcome.",
    "least_randomness": "Cuts may be chosen with less chance, so one that was not made can hint at sensitive values.",
    "largest_randomize": "A sensitive value may be swapped at random, at an ε of up to {new}, in place of a group's "
    "having different values. Where most of a large group share a value, that can still be told.",
    "allow_synthetic": "Noisy counts may be published, from which made-up rows are drawn.",
    "allow_private_view": "A table may be published from a random sample of the patients. It has no rule on sensitive "
    "values, so all of a group may have the same one.",
    "neighbours": "The noise in totals may hide something else: {added}. With add-remove it hides that a patient is "
    "there, and hides a change of their values only half as well.",
    "least_sites_per_person": "The noise may allow for a patient at as few as {new} sites, where it was {old}.",
    "largest_epsilon": "One release of totals may reveal more: its ε may be {new}, where it was {old}.",
    "budget_epsilon": "All releases of totals together may reveal more: up to ε = {new}, where it was {old}.",
    "budget_delta": "The chance that the promise of those releases fails may add up to {new}, where it was {old}.",
}


def policy_changes(old: Policy, new: Policy) -> dict[str, Any]:
    """Each key that differs, with its new value. None is a key that is left out."""
    before, after = old.model_dump(exclude_none=True), new.model_dump(exclude_none=True)
    return {key: after.get(key) for key in Policy.model_fields if before.get(key) != after.get(key)}


def policy_in_words(old: Policy, new: Policy) -> list[str]:
    """A sentence for each key that differs, which ends with the exact change."""
    before, items = old.model_dump(exclude_none=True), list[str]()
    for key, value in policy_changes(old, new).items():
        if key == "columns":
            items += _columns(old, new)
        else:
            was = before.get(key)
            items.append(f"{_meaning(key, was, value)} ({key} goes from {_shown(was)} to {_shown(value)}.)")
    return items


def _columns(old: Policy, new: Policy) -> Iterator[str]:
    for name in old.columns | new.columns:
        before, after = old.columns.get(name, []), new.columns.get(name, [])
        for role in (role for role in dict.fromkeys([*before, *after]) if (role in before) != (role in after)):
            may = "may" if role in after else "may no longer"
            use = f"{may} be {_ROLES.get(role, 'used')} (as {role})."
            yield f"{_any_codes(name)} {use}" if name in get_args(Kind) else f"The column {literal(name)} {use}"


def _any_codes(table: str) -> str:
    return (
        f"Take care: a column {literal(table)}, and whatever codes a release picks from this site's table of {table},"
    )


def _meaning(key: str, was: Any, value: Any) -> str:
    added = [entry for entry in value if entry not in (was or ())] if isinstance(value, list) else []
    if key == "scopes" and "site" in added:
        return "Patients need not be linked, so one who is also at another site may count twice and be protected less."
    if key == "cohort" and (tables := [name for name in added if name in get_args(Kind)]):
        return " ".join([_MEANINGS[key].format(added=_all(added)), *(f"{_any_codes(one)} may." for one in tables)])
    if key.startswith("largest_") and value is None:
        return f"{_MEANINGS.get(key, '')} There is no longer any limit to that.".strip()
    if key == "bounds" and "tight" in added:
        return "A published range may end at one patient's exact value, which can show that they are a patient."
    if key == "least_l":
        few = "all have the same sensitive value" if value == 1 else f"have as few as {value:g} sensitive values"
        return f"The patients of a group may {few}. That tells it about each of them."
    if key in _MEANINGS:
        return _MEANINGS[key].format(old=_shown(was), new=_shown(value), added=_all(added))
    note = Policy.model_fields[key].description
    return f"This site's rule {key} changes, so that more is allowed{f': {note}' if note else ''}."


def _all(entries: list[Any]) -> str:
    return ", ".join(map(literal, entries))


def _shown(value: Any) -> str:
    return "not set" if value is None else literal(value)


def dictionary_in_words(old: Dictionary | None, new: Dictionary) -> list[str]:
    """Every definition that is added, changed or removed."""
    before, after, items = _definitions(old), _definitions(new), []
    for (kind, name), table in after.items():
        title = f"{kind} {literal(name)}" if name else kind
        if (kind, name) not in before:
            items.append(f"New {title}{_about(new, kind, name)}: {'; '.join(_differences({}, table))}.")
        elif differences := list(_differences(before[kind, name], table)):
            items.append(f"Take care, the {title} changes: {'; '.join(differences)}.")
    gone = [place for place in before if place not in after]
    return items + [f"The {kind}{f' {literal(name)}' if name else ''} is removed." for kind, name in gone]


_KINDS = {"columns": "column", "cohorts": "standing cohort", "events": "set of events"}


def _definitions(dictionary: Dictionary | None) -> dict[tuple[str, str], Any]:
    """By kind and name, with the contents of the files that they name."""
    found: dict[tuple[str, str], Any] = {}
    for key, table in dictionary.document.items() if dictionary else ():
        if key in _KINDS:
            found |= {(_KINDS[key], name): one for name, one in table.items()}
        elif key != "format":
            found[f"definition of [{key}]", ""] = table if isinstance(table, dict) else {key: table}
    return found


def _about(dictionary: Dictionary, kind: str, name: str) -> str:
    if kind != "column":
        return ""
    how = derivation(column := dictionary.columns[name])
    return f", with {values_of(column)}{f', which is {how}' if how else ''}"


def _differences(before: dict[str, Any], after: dict[str, Any], place: str = "") -> Iterator[str]:
    for key in before | after:
        was, value = before.get(key), after.get(key)
        name = place + (key if key.isascii() and key.isidentifier() else literal(key))
        if json.dumps(was, sort_keys=True) == json.dumps(value, sort_keys=True):
            continue
        if isinstance(was or {}, dict) and isinstance(value or {}, dict) and (was or value):
            yield from _differences(was or {}, value or {}, f"{name}.")
        elif isinstance(was, list) and isinstance(value, list) and max(len(was), len(value)) > 8:
            gained, lost = _lacking(value, was), _lacking(was, value)
            order = "" if _lacking(value, gained) == _lacking(was, lost) else f", and is reordered as {_listed(value)}"
            yield f"{name} gains {_listed(gained)} and loses {_listed(lost)}{order}"
        elif place == "aliases.":
            yield f"a cell that says {literal(key)} is read as {'itself' if value is None else literal(value)}"
        else:
            now = _listed(value) if isinstance(value, list) else _shown(value)
            yield f"{name} is {now}" + ("" if was is None else f", and was {literal(was)}")


def _lacking(entries: list[Any], others: list[Any]) -> list[Any]:
    known = set(map(json.dumps, others))
    return [entry for entry in entries if json.dumps(entry) not in known]


def _listed(entries: list[Any]) -> str:
    if len(entries) > MOST_LISTED:
        return f"{len(entries):,} entries, too many to show, with the fingerprint {fingerprint_of(entries)}"
    return literal(entries)
