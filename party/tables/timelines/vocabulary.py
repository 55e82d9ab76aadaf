"""OMOP's vocabulary: the concepts that a set of events names, and those beneath them."""

from collections.abc import Sequence
from functools import cached_property

from fedanon.core.spec.events import OMOP, EventSet
from fedanon.core.spec.spelling import text_key
from fedanon.party.sources.mapping import Mapping
from fedanon.party.sources.omop_schema import Schema
from fedanon.party.tables.timelines.wanted import Test

# The vocabularies whose names are not our name for their system in other letters.
_SYSTEMS = {"cpt4": "cpt", "rxnorm extension": "rxnorm"}


class Vocabulary:
    """Concept ids are text in plain digits. Of a release, only whole numbers reach the database."""

    def __init__(self, schema: Schema, mapping: Mapping) -> None:
        self._schema, self._mapping = schema, mapping
        self._codes: dict[str, dict[str, str]] = {}

    @cached_property
    def systems(self) -> dict[str, list[str]]:
        """By coding system, its vocabularies."""
        found: dict[str, list[str]] = {}
        if not self._schema.has("concept"):
            return found
        for name in self._schema.read("concept", ["vocabulary_id"]).columns["vocabulary_id"].texts.to_pylist():
            system = self._mapping.systems.get(name) or _SYSTEMS.get(name.lower(), name.lower())
            found.setdefault(system, []).append(name)
        return found

    def codes(self, system: str) -> dict[str, str]:
        """By concept of a coding system, its code."""
        if system not in self._codes:
            names = self.systems.get(system, [])
            found = self._schema.rows_among("concept", "vocabulary_id", names, "concept_id", "concept_code").columns
            ids, codes = (found[name].texts.take(found[name].index) for name in ("concept_id", "concept_code"))
            self._codes[system] = dict(zip(ids.to_pylist(), codes.to_pylist(), strict=True))
        return self._codes[system]

    def concepts(self, events: EventSet, systems: Sequence[str]) -> set[str]:
        """Those that a set lists in these systems, with their descendants if it asks for them."""
        found = set(events.codes[OMOP]) if OMOP in systems else set()
        for system in set(systems) - {OMOP}:
            is_listed = events.lists(system)
            found |= {concept for concept, code in self.codes(system).items() if is_listed(code)}
        return self._schema.with_descendants(found) if events.descendants else found

    def test(self, events: EventSet, system: str) -> Test:
        """For a site that is not in OMOP: whether a code is listed, or beneath any of the set's concepts."""
        beneath = self.concepts(events, [own for own in events.codes if own == OMOP or own in self.systems])
        codes = [code for concept, code in self.codes(system).items() if concept in beneath]
        return events.model_copy(update={"codes": {system: [*events.codes[system], *codes]}}).lists(system)


def is_one_of(concepts: set[str]) -> Test:
    """The test of a cell that holds a concept id."""
    return lambda text: text_key(text) in concepts
