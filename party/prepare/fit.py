"""Try a draft on its own sources, as `check` would, and give up whatever guess does not fit."""

import re

from fedanon.core.errors import DataError, InputError
from fedanon.core.release.load import release_from_toml
from fedanon.core.spec.folding import heading_key
from fedanon.core.spec.model import quoted
from fedanon.party.prepare.account import rows_in
from fedanon.party.prepare.draft_text import release_text
from fedanon.party.prepare.guess import Guess
from fedanon.party.prepare.person import PersonGuess
from fedanon.party.prepare.survey import Source
from fedanon.party.tables.encode import ALWAYS_REFUSED
from fedanon.party.tables.problems import Problem
from fedanon.party.tables.read import inspect_site

MOST_MISFITS = 0.2  # of a column's rows


def fit(guesses: list[Guess], person: PersonGuess, sources: list[Source]) -> None:
    """Changes the guesses until no source has an error. Every round gives something up, so it ends."""
    while not _fits(guesses, person, sources):
        pass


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
            rows = rows_in(next(iter(reading.steps.values())).found)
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
