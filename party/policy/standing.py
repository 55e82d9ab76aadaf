"""How each key of a release file stands to a site's policy. A test fails for a key that is not listed here."""

from dataclasses import dataclass

from fedanon.core.spec.match import Match


@dataclass(frozen=True)
class Standing:
    """`keys` are the policy's keys that bound a key. Where there is none, `why` says why none is needed."""

    keys: tuple[str, ...] = ()
    in_dictionary: bool = False
    why: str = ""


def bound_by(*keys: str) -> Standing:
    """These keys of the policy can refuse it."""
    return Standing(keys)


def defined(*keys: str) -> Standing:
    """Part of a definition, which the dictionary fixes. These keys of the policy can refuse it too."""
    return Standing(keys, in_dictionary=True)


def harmless(why: str) -> Standing:
    """No value of it reveals more than the other keys allow."""
    return Standing(why=why)


_WORDS = harmless("only text for people to read")
_WITHIN_EPSILON = harmless("whatever it is, the output is differentially private at the stated ε")

STANDING = {
    "format": harmless("it chooses nothing"),
    "name": _WORDS,
    "purpose": _WORDS,
    "study.investigator": _WORDS,
    "study.ethics": _WORDS,
    "study.recipient": _WORDS,
    "study.date": _WORDS,
    # Persons
    "person.id": defined("person"),
    "person.scope": defined("scopes"),
    "person.keep": defined(),
    "person.order_by": defined("columns"),
    "person.confirm": defined("columns"),
    **{f"person.match.{field}": defined("columns") for field in Match.model_fields},
    # A cohort. One that is not the dictionary's also waits for the officer
    "cohort.min": defined("cohort"),
    "cohort.max": defined("cohort"),
    "cohort.in": defined("cohort"),
    # Columns
    "columns.label": _WORDS,
    "columns.starts_with": defined("derived"),
    "columns.equals": defined("derived"),
    "columns.days": defined("derived", "columns"),
    "columns.role": bound_by("columns"),
    "columns.weight": harmless("it chooses among cuts, each of which meets every rule"),
    "columns.scale": harmless("it chooses among cuts, each of which meets every rule"),
    "columns.type": defined("finest"),
    "columns.from": defined("columns"),
    "columns.take": defined("takes"),
    "columns.aliases": defined(),
    "columns.missing": defined(),
    "columns.outside": defined(),
    "columns.min": defined(),
    "columns.max": defined(),
    "columns.top_coded": defined(),
    "columns.step": defined("finest"),
    "columns.unit": defined("finest"),
    "columns.birth_date": defined("columns"),
    "columns.age_on": defined("derived", "columns"),
    "columns.values": defined(),
    "columns.hierarchy": defined(),
    "columns.finest": defined("finest"),
    "columns.strata": defined("strata"),
    "columns.spelling": defined(),
    # Rules on sensitive values, in [view] or in a column
    "rules.l": bound_by("least_l"),
    "rules.diversity": bound_by("diversities"),
    "rules.c": bound_by("largest_c"),
    "rules.alpha": bound_by("largest_alpha"),
    "rules.t": bound_by("largest_t"),
    "rules.beta": bound_by("largest_beta"),
    # A view
    "view.k": bound_by("least_k"),
    "view.insiders": bound_by("allow_no_insiders"),
    "view.randomness": bound_by("least_randomness"),
    "view.labels": bound_by("labels"),
    "view.bounds": bound_by("bounds"),
    "view.persons": bound_by("persons"),
    "view.form": bound_by("forms"),
    "view.algorithm": harmless("it chooses nothing"),
    "view.layer": bound_by("allow_layer", "allow_linked_layer"),
    "view.supply": harmless("it chooses among a person's rows, and every class meets every rule in any order"),
    "view.means": bound_by("allow_means"),
    "view.follows": bound_by("allow_follow_ups", "fresh_readings"),
    "view.together": bound_by("together"),
    # A differentially private view
    "view.private.epsilon": bound_by("allow_private_view", "largest_epsilon", "budget_epsilon"),
    "view.private.rate": bound_by("budget_delta"),
    "view.private.sites_per_person": bound_by("least_sites_per_person"),
    "view.private.levels": _WITHIN_EPSILON,
    "view.private.edges": _WITHIN_EPSILON,
    # Statistics
    "statistics.epsilon": bound_by("largest_epsilon", "budget_epsilon"),
    "statistics.delta": bound_by("budget_delta"),
    "statistics.sites_per_person": bound_by("least_sites_per_person"),
    "statistics.neighbours": bound_by("neighbours"),
    "statistics.insiders": bound_by("allow_no_insiders"),
    "statistics.query.name": _WORDS,
    "statistics.query.kind": _WITHIN_EPSILON,
    "statistics.query.column": bound_by("columns"),
    "statistics.query.by": bound_by("columns"),
    "statistics.query.time": bound_by("columns"),
    "statistics.query.event": bound_by("columns"),
    "statistics.query.covariates": bound_by("columns"),
    "statistics.query.q": _WITHIN_EPSILON,
    "statistics.query.weight": _WITHIN_EPSILON,
    # Synthetic data
    "synthetic.epsilon": bound_by("allow_synthetic", "largest_epsilon", "budget_epsilon"),
    "synthetic.delta": bound_by("budget_delta"),
    "synthetic.sites_per_person": bound_by("least_sites_per_person"),
    "synthetic.insiders": bound_by("allow_no_insiders"),
    "synthetic.columns": bound_by("columns"),
}
