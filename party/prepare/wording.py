"""A dry run in words, for the site's own terminal."""

from collections.abc import Iterator

from fedanon.core.spec.events import INDEX
from fedanon.core.spec.model import quoted
from fedanon.core.spec.release import Release
from fedanon.core.text import aligned
from fedanon.party.prepare.account import Account, Dropped
from fedanon.party.prepare.attrition import attrition, of_events
from fedanon.party.prepare.check import DryRun, Profile
from fedanon.party.prepare.identifiers import Repeat
from fedanon.party.tables.dropped import Held
from fedanon.party.tables.encode import TWO_MEANINGS

_CAUSES = {
    "where": "dropped by `where` on {}",
    "where_not": "dropped by `where_not` on {}",
    "notes": "dropped as totals or notes",
    "withdrawn": "dropped as rows of persons who have withdrawn",
    "no id": "dropped for want of a usable {}",
    "further rows": "dropped as further rows of one {}",
    "cohort": "dropped as persons outside the cohort by {}",
    "other": "dropped by another rule, or changed while they were read",
}


def at_this_site(dataset: str, has_dictionary: bool, refusals: list[str], notes: list[str]) -> str:
    """What a site's own node would say. The refusals themselves come last, as the error."""
    books = f"policy, {'dictionary, ' * has_dictionary}ledger and budget"
    answer = "This node would refuse the release." if refusals else f"No objection from this node's {books}."
    return "\n".join([f"Data set {dataset}. {answer}", *(f"Note: {note}" for note in notes)])


def findings(release: Release, run: DryRun) -> Iterator[str]:
    """All but the errors, the preview and the verdict."""
    yield from (f"Note: {note}" for note in run.notes)
    for found, outcome in run.tolerated:
        yield f"Note: {found.rows:,} {'cell is' if found.rows == 1 else 'cells are'} {outcome}.\n{found}\n"
    yield from of_events(run.matched)
    alike = len(set(run.accounts.values())) == 1
    for output, account in list(run.accounts.items())[: 1 if alike else None]:
        yield from () if alike else [f"For the {output}"]
        yield from _account(account, release, settled=not run.errors)
        yield from () if run.errors else attrition(release, account)
    if usable := run.usable:
        yield f"Matching {usable.with_a_key:,} of {usable.persons:,} persons have a usable match key"
        counts = [(f"{count:,}", f"have a readable {name}") for name, count in usable.by_field.items()]
        counts += [(f"{count:,}", f"have the key {name}") for name, count in usable.by_key.items()]
        yield from aligned(counts, ("right", "left"), indent="  ")
    if changed := [one for one in run.held if one.lost or one.differing]:
        yield "Dropped rows held"
        yield from aligned(map(_held, changed), indent="  ")
    if run.columns:
        heads = ("Column", "Range", "Missing", "", "Top-coded", "Stand-ins")
        yield from aligned([heads, *map(_profile, run.columns)], ("left", "left", *["right"] * 4))
    yield from (f"Note: {one.stand_ins}" for one in run.columns if one.stand_ins)
    yield from (f"Warning: {_repeat(one, release)}" for one in run.repeats)


def stopped(run: DryRun) -> str:
    """Every error of a run that has some."""
    count = f"{len(run.errors)} problem{'s' * (len(run.errors) > 1)}"
    return f"{count} would stop this release.\n\n" + "\n\n".join(run.errors)


def verdict(run: DryRun) -> str:
    """The last line, for a run without errors."""
    if unsettled := [found.column for found, _ in run.tolerated if found.fault in TWO_MEANINGS]:
        return (
            f"The release would run, but would lose cells of {', '.join(dict.fromkeys(unsettled))} that have two "
            "meanings. Settle them in the site's mapping before you approve it. Nothing was sent."
        )
    if run.repeats:
        return "The data fits the release, but may hold fewer persons than it counts: see above. Nothing was sent."
    return "The data fits the release. Nothing was sent."


def _account(account: Account, release: Release, settled: bool) -> Iterator[str]:
    yield f"Rows     {account.read:,}"
    yield from aligned(map(_dropped, account.dropped), ("right", "left"), indent="  ")
    if settled:
        alone = "" if release.person else " (the release has no [person], so each row is one)"
        yield f"Persons  {account.persons:,}{alone}"


def _dropped(dropped: Dropped) -> tuple[str, str]:
    if (dropped.cause, dropped.heading) == ("cohort", INDEX):
        return f"{dropped.rows:,}", "dropped as persons outside the cohort by the index"
    values = ", ".join(f"{quoted(text)} ({rows:,})" for text, rows in dropped.values)
    rest = dropped.rows - sum(rows for _, rows in dropped.values)
    held = f": {values}{', and others' * (rest > 0)}" if values else ""
    return f"{dropped.rows:,}", _CAUSES[dropped.cause].format(dropped.heading) + held


def _held(held: Held) -> tuple[str, str]:
    counts = [f"the only value of {held.lost:,}"] * bool(held.lost)
    counts += [f"a different value for {held.differing:,}"] * bool(held.differing)
    values = [f"{quoted(label)} is kept for {kept:,} of {ever:,}" for label, kept, ever in held.values]
    return held.column, f"{' and '.join(counts)} of the persons" + (f". {', '.join(values)}" if values else "")


def _profile(one: Profile) -> tuple[str, ...]:
    span = " to ".join(one.range) if one.range else f"{one.values:,} value{'s' * (one.values != 1)}"
    span = span if one.raised is None else f"yes for {one.raised:,}"
    top_coded = "" if one.top_coded is None else f"{one.top_coded:,}"
    stand_ins = f"{one.stand_ins.rows:,}" if one.stand_ins else "0" if one.range else ""
    return one.column, span, f"{one.missing:,}", f"{one.missing / max(one.persons, 1):.1%}", top_coded, stand_ins


def _repeat(one: Repeat, release: Release) -> str:
    name = quoted(one.heading)
    return (
        f"{name} looks like an id, and repeats: {one.persons:,} {'persons' if release.person else 'rows'} share its "
        f"{one.values:,} value{'s' * (one.values != 1)}. If it identifies the patient, one patient counts as several, "
        f"and the release protects less than it says. Then ask for id = {name} under [person]."
    )
