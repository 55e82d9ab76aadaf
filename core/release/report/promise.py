"""The promise and its assumptions, in the plan's own sentences: the officer signs what the officer approved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fedanon.core.page.chapter import Chapter
from fedanon.core.release import guarantee
from fedanon.core.release.definitions import COHORT_HEADING, COLUMNS_HEADING, column_meanings, who_is_included
from fedanon.core.release.plan import ASSUMPTIONS_HEADING
from fedanon.core.spec.builtin import preset_warnings
from fedanon.core.spec.release import Release

_WARNING = "Warning: "
# An output's plan starts with what it promises, and that with what matters most.
SENTENCES_IN_SHORT = 3


@dataclass
class Promise:
    """Headings with their sentences, less the plan's warnings, which move to the top of the page."""

    lists: list[tuple[str, list[str]]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    in_short: list[str] = field(default_factory=list)  # for the sheet that is signed

    def add(self, heading: str, items: Sequence[str], subject: str) -> None:
        """Away from its heading, a warning must name the `subject` that it is about."""
        self.warnings += [f"The {subject}: {one.removeprefix(_WARNING)}" for one in items if one.startswith(_WARNING)]
        if calm := [item for item in items if not item.startswith(_WARNING)]:
            self.lists.append((heading, calm))


def promise_of(
    release: Release, plans: Sequence[Mapping[str, list[str]]], chapters: Sequence[Chapter], four_seats: bool
) -> Promise:
    """`plans` and `chapters` have one entry for each output."""
    promise = Promise(warnings=preset_warnings(release))
    promise.add(COHORT_HEADING, who_is_included(release), "cohort")
    if meanings := column_meanings(release):  # a column's name must not be able to make a warning of its sentence
        promise.lists.append((COLUMNS_HEADING, meanings))
    for plan, chapter in zip(plans, chapters, strict=True):
        promised = [item for item in next(iter(plan.values()), []) if not item.startswith(_WARNING)]
        promise.in_short += promised[:SENTENCES_IN_SHORT]
        for heading, items in plan.items():
            if not heading.startswith(tuple(chapter.supersedes)):
                promise.add(heading, items, chapter.subject)
    assumed = guarantee.assumption(four_seats)
    promise.in_short += [guarantee.in_a_line(four_seats), *guarantee.uncovered_in_short(release, four_seats)]
    promise.in_short.append(f"{ASSUMPTIONS_HEADING}: {assumed}")
    promise.add(guarantee.HEADING, guarantee.in_full(release, four_seats), "release")
    assumptions = [assumption for chapter in chapters for assumption in chapter.assumptions]
    promise.add(ASSUMPTIONS_HEADING, [assumed, *assumptions, _persons(release)], "release")
    return promise


def _persons(release: Release) -> str:
    if release.person is None:
        return (
            f"{_WARNING}there is no [person], so each row is taken as a different person. Someone with several "
            "rows can be protected less than this report says."
        )
    where = "everywhere" if release.person.scope == "federation" else "at each site"
    return f"One person has one {release.person.id} {where}. Each site kept one row for each, and no id is published."
