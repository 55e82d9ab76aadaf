"""Which column of a draft's sources says whose a row is. A wrong guess voids k, so in doubt there is none."""

from dataclasses import dataclass

from fedanon.party.prepare.headings import Heading
from fedanon.party.prepare.identifiers import holds_names, shared_by, spans
from fedanon.party.prepare.survey import Source


@dataclass
class PersonGuess:
    """Columns are named as in the release."""

    id: str | None
    candidates: dict[str, bool]  # every column that may be the id, and whether its values repeat
    order_by: str | None = None
    note: str = ""


def guess_person(sources: list[Source]) -> PersonGuess:
    """The id must have a heading that names a person, and no other id may group its values into fewer persons."""
    names = sources[0].names
    keys = [
        key
        for key in names
        if all(key in source.ids for source in sources)
        if not (heading := Heading.of(names[key])).is_personal or heading.is_person
        if not heading.is_of_others or heading.is_person
    ]
    repeats = {key: any(_repeats(source, key) for source in sources) for key in keys}
    keys.sort(key=lambda key: (not Heading.of(names[key]).is_person, not repeats[key]))
    numbered = [key for key in keys if not any(holds_names(source.ids[key]) for source in sources)]
    safe = [
        key
        for key in numbered
        if Heading.of(names[key]).is_person
        if not any(_has_rival(source, key, numbered) for source in sources)
    ]
    safe.sort(key=lambda key: any(source.ids[key].unusable.any() for source in sources))
    return PersonGuess(names[safe[0]] if safe else None, {names[key]: repeats[key] for key in keys})


def _repeats(source: Source, key: str) -> bool:
    values, rows = shared_by(source.ids[key], None, source.found)
    return rows > values


def _has_rival(source: Source, key: str, others: list[str]) -> bool:
    """Whether another column makes one person of several values of this one."""
    own = source.ids[key]
    for other in others:
        theirs = source.ids[other]
        if other == key or not spans(theirs, own):
            continue
        is_constant = shared_by(theirs, None, source.found)[0] == 1
        heading = Heading.of(source.names[other])
        if heading.is_person or not (is_constant or heading.is_visit or spans(own, theirs)):
            return True
    return False
