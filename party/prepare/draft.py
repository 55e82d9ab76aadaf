"""A commented release file to start from, made from the data of one site or several, and tried on that data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.limits import MAX_COLUMNS
from fedanon.core.spec.model import quoted, suggestion
from fedanon.party.prepare.draft_text import WARNING, dictionary_text, release_text
from fedanon.party.prepare.guess import CODED_APART, Guess, PersonGuess, guess, guess_person
from fedanon.party.prepare.survey import Source, survey
from fedanon.party.prepare.twins import part_twins
from fedanon.party.tables.encode import ALWAYS_REFUSED
from fedanon.party.tables.problems import Problem
from fedanon.party.tables.read import inspect_site

MOST_MISFITS = 0.2  # of a column's rows


@dataclass(frozen=True)
class Draft:
    """Guesses that fit every source. Their texts quote real values."""

    guesses: list[Guess] = field(repr=False)
    person: PersonGuess

    def release(self, dictionary: str | None = None) -> str:
        """The release file. With `dictionary`, it names that path, and leaves the definitions to it."""
        return release_text(self.guesses, self.person, dictionary)

    def dictionary(self) -> str:
        """The dictionary of the release's columns."""
        return dictionary_text(self.guesses, self.person)

    def warnings(self) -> list[str]:
        """What the user must not miss, even if they never open the file."""
        found = [f"{quoted(one.heading)}: {CODED_APART}" for one in self.guesses if one.role and one.is_coded_apart]
        if self.person.candidates and not self.person.id:
            names = " or ".join(map(quoted, self.person.candidates))
            found.append(f"No id was chosen, so each row counts as a person. If {names} is the patient, set [person].")
        return [*found, WARNING]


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
    for one in [one for one in guesses if one.role][MAX_COLUMNS:]:
        one.role = None
    person = guess_person(sources)
    if person.id and any(source.found.numbers is None for source in sources):
        person.order_by = next((one.heading for one in guesses if one.keys.get("type") == "date"), person.id)
    while not _fits(guesses, person, sources):  # every round gives something up, so it ends
        pass
    return Draft(guesses, person)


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
