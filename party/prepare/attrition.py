"""What `check` says of a study on events: how many each set matched, and how the persons become the cohort."""

from collections.abc import Iterator

from fedanon.core.spec.events import INDEX
from fedanon.core.spec.release import Release
from fedanon.core.text import aligned
from fedanon.party.prepare.account import Account


def of_events(matched: dict[str, tuple[int, int]]) -> Iterator[str]:
    """`matched` has each set's events and persons, at any time."""
    if matched:
        rows = [(name, f"{events:,}", f"{persons:,}") for name, (events, persons) in matched.items()]
        yield from aligned([("Set", "Events", "Persons"), *rows], ("left", "right", "right"))
    for name in (name for name, (events, _) in matched.items() if not events):
        yield f"Warning: the set {name} matches no event here. Check that it has this site's codes."


def attrition(release: Release, account: Account) -> Iterator[str]:
    """Who is left after each condition. Nothing without an index."""
    if not (index := release.timeline.index):
        return
    conditions = [one for one in account.dropped if one.cause == "cohort"]
    left = account.persons + sum(one.rows for one in conditions)
    steps = [(left, "persons")]
    for one in conditions:
        if one.heading == INDEX:
            steps.append((left - sum(rows for _, rows in one.values), "have an index"))
        left -= one.rows
        if one.heading != INDEX:
            steps.append((left, f"meet the condition on {one.heading}"))
        elif index.observed_before:
            steps.append((left, f"were observed for {index.observed_before:,} days before it"))
    yield "Attrition"
    yield from aligned([(f"{persons:,}", text) for persons, text in steps], ("right", "left"), indent="  ")
