"""A release for a lawyer: six questions, answered in 300 words with no symbol and no term of ours.

Each output supplies its own sentences. Many columns or outputs take it past that, since no column or risk is left out.
"""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from fedanon.core.outputs import outputs_of
from fedanon.core.outputs.base import Named, Output
from fedanon.core.page.wording import listed
from fedanon.core.release.definitions import condition_in_words
from fedanon.core.spec.column import Column
from fedanon.core.spec.release import Release

MOST_WORDS = 300
ASKS, PATIENTS, READ = "Who asks, and why", "Which patients", "What is read"
LEAVES, RISKS = "What leaves the hospital", "What could go wrong for a patient"
RULES_OUT = "What saying yes rules out later"
_FOR_GOOD = "The asker and participating institutions can keep and share this."
_MORE = " … (more in the exact terms)"


@dataclass(frozen=True)
class Setting:
    """What the release itself does not say. A site adds its own `risks`, and what it `rules_out`."""

    asker: str
    dataset: str
    hospitals: Sequence[str]
    four_seats: bool
    labels: Mapping[str, str]  # the dictionary's, since a release's own are the launcher's words
    risks: Sequence[str] = ()
    rules_out: Sequence[str] = ()


@dataclass(frozen=True)
class Summary:
    """`samples` are tables of invented rows, which belong under the heading SAMPLED."""

    SAMPLED: ClassVar[str] = LEAVES
    sections: dict[str, list[str]]
    samples: list[list[list[str]]]

    @property
    def words(self) -> int:
        cells = [cell for rows in self.samples for row in (["Invented example"], *rows) for cell in row]
        return len(" ".join([*self.sections, *map(" ".join, self.sections.values()), *cells]).split())


def summarize(release: Release, setting: Setting) -> Summary:
    def named(name: str) -> str:
        words = setting.labels.get(name) or _spaced(name)
        return words[0].lower() + words[1:] if words[1:2].islower() else words

    outputs = outputs_of(release)
    own = [output.plain(named) for output in outputs]
    rules_out = [*(item for one in own for item in one.rules_out), *setting.rules_out]
    risks = [*(item for one in own for item in one.risks), *_risks(release, outputs, setting), *setting.risks]
    sections = {
        ASKS: [_asks(release, setting)],
        PATIENTS: [_patients(release, setting, named)],
        READ: list(_read(release, outputs, named)),
        LEAVES: [*(item for one in own for item in one.leaves), _FOR_GOOD],
        RISKS: risks,
        RULES_OUT: rules_out or ["Nothing."],
    }
    summary = Summary(sections, [one.sample for one in own if one.sample])
    while summary.words > MOST_WORDS and len(summary.samples) > 1:
        summary.samples.pop()
    return summary


def _asks(release: Release, setting: Setting) -> str:
    facts = [f"“{textwrap.shorten(release.purpose, 180, placeholder=_MORE)}”"] * bool(release.purpose)
    for name in ("Investigator", "Ethics approval", "Recipient"):
        if text := release.study.facts.get(name):
            facts.append(f"{name.lower()}: {textwrap.shorten(text, 60, placeholder=_MORE)}")
    asks = f"{setting.asker} asks{', and gives no purpose' * (not release.purpose)}."
    return asks + f" Its own words, unchecked: {'; '.join(facts)}." * bool(facts)


def _patients(release: Release, setting: Setting, named: Named) -> str:
    others = len(setting.hospitals) - 1
    where = f"in the data set “{setting.dataset}”, here and at {others} other hospital{'s' * (others > 1)}"
    tests = [
        f"whose {textwrap.shorten(condition_in_words(one, named(one.column.name)), 160, placeholder=_MORE)}"
        for one in release.conditions
    ]
    if index := release.timeline.index:
        events, day = listed(map(_spaced, index.events), "or"), named(str(index.date))
        before = f", after at least {index.observed_before:,} days in care" * bool(index.observed_before)
        tests.insert(0, (f"with a first recorded {events}" if events else f"in care on the day “{day}”") + before)
    return f"Those {where}, {', and '.join(tests)}." if tests else f"All {where}."


def _read(release: Release, outputs: list[Output[Any, Any]], named: Named) -> Iterator[str]:
    used = [*(one for output in outputs for one in output.columns), *(one.column for one in release.conditions)]
    columns = list({column.name: column for column in used}.values())
    if columns:
        yield f"Each patient's {listed(_with_origin(column, named) for column in columns)}."
    index = release.timeline.index
    if index or any(column.events for column in columns):
        sets = release.timeline.sets
        tables = {one.table: [name for name in sets if sets[name].table == one.table] for one in sets.values()}
        records = [f"{table} ({', '.join(map(_spaced, names))})" for table, names in tables.items()]
        dates = [named(index.date)] if index and isinstance(index.date, str) else []
        yield f"For that, dated records: {', '.join([*records, *dates, 'periods of care'])}, and any death."
    if person := release.person:
        links = any(output.demands.links_persons for output in outputs)
        names = [person.id, *filter(None, [person.order_by]), *(person.compared if links else ())]
        others = [name for name in dict.fromkeys(names) if name not in (one.name for one in columns)]
        how = "sent only scrambled, never published" if links else "never sent"
        yield from [f"To count each patient once, also {listed(map(named, others))}: {how}."] * bool(others)


def _spaced(name: str) -> str:
    return name.replace("_", " ")


def _with_origin(column: Column, named: Named) -> str:
    sources = [name for name in column.own_sources if name != column.name]
    return named(column.name) + f" (from {listed(map(named, sources))})" * bool(sources)


def _risks(release: Release, outputs: list[Output[Any, Any]], setting: Setting) -> Iterator[str]:
    demands = [output.demands for output in outputs]
    if private := [demand for demand in demands if demand.is_private]:
        sure = math.ceil(100 / (1 + math.exp(-sum(demand.epsilon for demand in private))))
        belief = f"go from 50% to {'certain' if sure == 100 else f'about {sure}% sure'} that a patient is in the data"
        beside = ", or surer with the other results" * (len(private) < len(demands))
        yield f"Despite the randomness, someone who knows all other records could {belief}{beside}."
        if any(0 < (demand.sites_per_person or 0) < len(setting.hospitals) for demand in private):
            yield "A patient of several hospitals may be protected less."
    if release.person is None:
        yield "A patient with several records is protected less."
    if not all(demand.insiders for demand in demands):
        yield "Another hospital could subtract its own part, and so learn about one of your patients."
    has_rows = any(output.rows_file or output.demands.links_persons for output in outputs)
    who = "two institutions collude or are hacked" if setting.four_seats else "one institution is hacked or cheats"
    yield f"If {who}, {'the records read could be exposed' if has_rows else 'this protection may fail'}."
