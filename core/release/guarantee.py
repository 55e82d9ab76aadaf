"""What holds if a member is broken into. That depends on the roster's seats, and is said here for every reader."""

from fedanon.core.outputs import outputs_of
from fedanon.core.spec.release import Release

HEADING = "If a member is broken into"

_THREE_SEATS = "Three seats: the promise holds only while every member runs unaltered software."
_FOUR_SEATS = (
    "Four seats: one site or trustee with altered software learns no more than a site can by lying about its own "
    "rows. Beyond that it can only stop the run or spoil the result."
)


def in_a_line(four_seats: bool) -> str:
    return _FOUR_SEATS if four_seats else _THREE_SEATS


def assumption(four_seats: bool) -> str:
    """What the rest of a plan takes for granted."""
    if four_seats:
        return (
            "No two operators pool what they see, and at most one member runs altered software or lies about its "
            "data. If one does, the guarantee of four seats is what remains."
        )
    return (
        "Every member follows the protocol, no two operators pool what they see, and no site lies about its data. "
        "While a view is made, one trustee that runs altered software can read every site's rows."
    )


def unverifiable(four_seats: bool) -> str:
    """The same, as `verify` lists it among what no file can show."""
    if four_seats:
        return "that the sites' data are true, that at most one member was altered, and that none colluded"
    return "that the sites' data are true, and that members followed the protocol and did not collude"


def what_trustees_could_open(four_seats: bool) -> str:
    three = ", and so could one trustee alone that ran altered software: it could read every site's rows"
    alone = ". One alone could not, even with altered software" if four_seats else three
    return (
        "What the trustees opened of it is in opened.jsonl, and follows from the published files. Two trustees "
        f"together could open what each site sent for a view{alone}. That goes for any output that links persons. Of "
        "other statistics they could open only the noisy sum over the sites other than their own."
    )


def learned_by_all(release: Release, four_seats: bool) -> list[str]:
    """What the seats' protocol tells every member of the run, with or without a seat."""
    is_linked = any(output.demands.links_persons for output in outputs_of(release))
    return ["Each site's padded number of tokens."] if four_seats and is_linked else []


def uncovered_in_short(release: Release, four_seats: bool) -> list[str]:
    """What must stand beside `in_a_line`, lest it promise too much for this release."""
    return [item for output in outputs_of(release) for item in output.uncovered_in_short()] if four_seats else []


def in_full(release: Release, four_seats: bool) -> list[str]:
    """The guarantee, and what it leaves uncovered in this release."""
    if not four_seats:
        return [_THREE_SEATS, "A roster with four seats holds against one site or trustee with altered software."]
    outputs = outputs_of(release)
    items = [
        _FOUR_SEATS,
        "The trustees check each other. A failed check stops the run before anything more is opened, and no release "
        "runs again without each site's officer.",
        "Not covered: nothing detects a site that lies about its rows, and the result is then wrong.",
        *(item for output in outputs for item in output.uncovered()),
    ]
    if not all(output.demands.insiders for output in outputs):
        items.append("Not covered: this release has insiders = 0, which has no defence against a site that lies.")
    items.append("Not covered: two operators that act together, or one attacker inside two members, defeat it all.")
    if learned_by_all(release, four_seats):
        items.append("With four seats, every member of the run learns each site's padded number of tokens.")
    return items
