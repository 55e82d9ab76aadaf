"""A commented release file to start from, made from the data of one site or several, and tried on that data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.limits import MAX_COLUMNS
from fedanon.core.spec.model import quoted, suggestion
from fedanon.core.spec.spelling import heading_key
from fedanon.party.prepare.draft_events import events_text
from fedanon.party.prepare.draft_link import linked
from fedanon.party.prepare.draft_text import UNLINKED, WARNING, dictionary_text, release_text
from fedanon.party.prepare.guess import CODED_APART, Guess, PersonGuess, guess, guess_person
from fedanon.party.prepare.headings import Heading
from fedanon.party.prepare.survey import Source, days_of, survey
from fedanon.party.sources.cells import take
from fedanon.party.tables.encode import ALWAYS_REFUSED
from fedanon.party.tables.problems import Problem
from fedanon.party.tables.read import inspect_site

ROWS_COMPARED, ALIKE = 2000, 0.8
Times = list[set[str]]  # by row: the days that its cell may mean, in ISO form, or its year


def part_twins(guesses: list[Guess], sources: list[Source]) -> None:
    """Of each set of twins, the first keeps its role. An age is the twin of a date of birth."""
    ages = [one for one in guesses if one.role and Heading(one.heading).is_age]
    first_of_birth = next(iter(ages), None)
    offered: list[tuple[Guess, Times]] = []
    for one in guesses:
        may_be_years = one.keys.get("type") == "number" and 1800 <= float(str(one.keys["min"])) <= 2100
        if not one.role or one in ages or not (one.is_time or may_be_years):
            continue
        times = [time for source in sources for time in _times(source, heading_key(one.heading))]
        twin = next((other for other, theirs in offered if _alike(times, theirs)), None)
        if is_birth := Heading(one.heading).is_birth:
            twin, first_of_birth = twin or first_of_birth, first_of_birth or one
        if twin:
            one.leave_out(f"It tells the same date as {quoted(twin.heading)}. Never publish both.")
        if is_birth or not twin:  # a copy of a date of birth is the age's twin too
            offered.append((twin or one, times))


def _leave_out_copies(guesses: list[Guess], sources: list[Source]) -> None:
    """Of categories that say one thing, as a code and its label do, the first keeps its role."""
    offered: list[Guess] = []
    for one in [one for one in guesses if one.role == "quasi" and one.keys.get("type") == "category"]:
        if first := next((other for other in offered if _say_the_same(one.heading, other.heading, sources)), None):
            one.leave_out(f"It says the same as {quoted(first.heading)}.")
        else:
            offered.append(one)


def _say_the_same(one: str, other: str, sources: list[Source]) -> bool:
    """By OMOP's names for one field, or because each value of one always stands beside one value of the other."""
    keys = heading_key(one), heading_key(other)
    if len({re.sub("(source)?(conceptid|value)$", "", key) for key in keys}) == 1:
        return True
    for source in sources:
        rows = np.stack([source.cells(key).index for key in keys])
        values = {np.unique(rows, axis=1).shape[1], *(len(np.unique(own)) for own in rows)}
        if len(values) > 1 or not 1 < values.pop() <= source.found.rows() / 10:  # few rows may agree by chance
            return False
    return True


def _times(source: Source, key: str) -> Times:
    cells = source.cells(key)
    texts = take(cells.texts, cells.index[np.arange(0, len(cells.index), len(cells.index) // ROWS_COMPARED + 1)])
    years = [text.strip().removesuffix(".0") for text in texts.to_pylist()]
    return [
        {year} if len(year) == 4 and year.isdigit() else {day.isoformat() for day in days}
        for year, days in zip(years, days_of(texts, source.mapping), strict=True)
    ]


def _alike(ours: Times, theirs: Times) -> bool:
    agree = [
        any(_same(one, other) for one in some for other in others)
        for some, others in zip(ours, theirs, strict=True)
        if some and others
    ]
    return bool(agree) and sum(agree) >= ALIKE * len(agree)


def _same(one: str, other: str) -> bool:
    """A month such as 2015-03 comes as its first day."""
    one, other = one.removesuffix("-01"), other.removesuffix("-01")
    return one.startswith(other) or other.startswith(one)


MOST_MISFITS = 0.2  # of a column's rows


@dataclass(frozen=True)
class Draft:
    """Guesses that fit every source. Their texts quote real values."""

    guesses: list[Guess] = field(repr=False)
    person: PersonGuess
    events: str = ""  # a commented study on them, if the sources have any

    def release(self, dictionary: str | None = None) -> str:
        """The release file. With `dictionary`, it names that path, and leaves the definitions to it."""
        return release_text(self.guesses, self.person, dictionary) + self.events

    def dictionary(self) -> str:
        """The dictionary of the release's columns."""
        return dictionary_text(self.guesses, self.person)

    def warnings(self) -> list[str]:
        """What the user must not miss, even if they never open the file."""
        found = [f"{quoted(one.heading)}: {CODED_APART}" for one in self.guesses if one.role and one.is_coded_apart]
        if self.person.candidates and not self.person.id:
            names = " or ".join(map(quoted, self.person.candidates))
            found.append(f"No id was chosen, so each row counts as a person. If {names} is the patient, set [person].")
        elif not self.person.id:
            found.append("No id was found. Is each row a different patient? If not, set [person].")
        return [*found, *[UNLINKED] * (self.person.scope == "site"), WARNING]


def draft(addresses: Sequence[str | Path], roles: Mapping[str, str] | None = None) -> Draft:
    """`roles` are the user's own, by column."""
    sources = [Source(address) for address in addresses]
    columns = survey(sources)
    given = _given(roles or {}, [seen.name for seen in columns])
    guesses = [guess(seen, given.get(heading_key(seen.name))) for seen in columns]
    for one in guesses:
        if one.identifier and heading_key(one.heading) in given:
            raise InputError(f"{quoted(one.heading)} looks like an identifier, so it is not drafted. Leave it out.")
        if one.keys and heading_key(one.heading) == "class":
            one.leave_out("view.csv has this name. Rename it in the site's mapping.")
    if not any(one.keys for one in guesses):
        raise DataError(
            f"{', '.join(source.found.name for source in sources)}: every column is empty, looks like an identifier "
            "or is not in every source. Write the release by hand."
        )
    part_twins(guesses, sources)
    _leave_out_copies([one for one in guesses if heading_key(one.heading) not in given], sources)
    for one in [one for one in guesses if one.role][MAX_COLUMNS:]:
        one.role = None
    person = guess_person(sources)
    if person.id and any(source.found.numbers is None for source in sources):
        person.order_by = next((one.heading for one in guesses if one.keys.get("type") == "date"), person.id)
    while not _fits(guesses, person, sources):  # every round gives something up, so it ends
        pass
    return Draft(guesses, linked(guesses, person, sources), events_text([source.mapping for source in sources]))


def _given(roles: Mapping[str, str], names: list[str]) -> dict[str, str]:
    known = set(map(heading_key, names))
    for name in roles:
        if heading_key(name) not in known:
            raise InputError(f"There is no column {quoted(name)} to give a role. {suggestion(name, names)}")
    return {heading_key(name): role for name, role in roles.items()}


def _fits(guesses: list[Guess], person: PersonGuess, sources: list[Source]) -> bool:
    if not any(one.role == "quasi" for one in guesses):  # there is then no view for a column to be sensitive in
        for one in guesses:
            one.role = None
    try:
        release = release_from_toml(release_text(guesses, person))
    except InputError as error:
        for one in guesses:
            if one.role and re.match(rf"columns\.{re.escape(one.heading)}[.: ]", str(error)):
                one.leave_out("Its values cannot be declared as they are. Write its table by hand.")
                return False
        raise
    for source in sources:
        reading = inspect_site(release, source.address, source.mapping)
        if reading.errors and not reading.refused:
            raise DataError("\n".join(reading.errors))
        if reading.errors:
            rows = next(iter(reading.steps.values())).found.rows()
            for heading in dict.fromkeys(problem.column for problem in reading.refused):
                problems = [problem for problem in reading.refused if problem.column == heading]
                _give_up(guesses, person, source, problems, rows)
            return False
    return True


def _give_up(guesses: list[Guess], person: PersonGuess, source: Source, problems: list[Problem], rows: int) -> None:
    """`problems` are all about one column."""
    fault = problems[0].fault

    def is_at_fault(name: str | None) -> bool:
        return name is not None and heading_key(source.mapping.heading(name)) == heading_key(problems[0].column)

    if is_at_fault(person.id):
        person.note = f"{quoted(str(person.id))} seems to be it, but in some rows it {fault.cause}. {fault.advice}"
        person.id = None
    elif is_at_fault(person.order_by):
        person.order_by = person.id
    elif one := next((one for one in guesses if one.role and is_at_fault(one.heading)), None):
        is_few = sum(problem.rows for problem in problems) <= MOST_MISFITS * rows
        if is_few and "outside" not in one.keys and not any(problem.fault in ALWAYS_REFUSED for problem in problems):
            one.others.append(one.keys | {"outside": "missing"})
        if not one.others:
            one.leave_out(f"Some of its cells do not fit the guess: each {fault.cause}. {fault.advice}")
            return
        one.keys = one.others.pop(0)
        note = 'REVIEW: some cells do not fit, and outside = "missing" drops them. `fedanon check` lists them.'
        one.notes += [note] if "outside" in one.keys and note not in one.notes else []
    else:
        raise DataError(str(problems[0]))
