"""What holds if a member is broken into. That depends on the roster's seats, and is said here for every reader."""

from fedanon.core.outputs import outputs_of
from fedanon.core.spec.release import Release

HEADING = "If a member is broken into"

_THREE_SEATS = "Three seats: the promise holds only while every member runs unaltered software."
_FOUR_SEATS = (
    "Four seats: one site or trustee with altered software learns no more than a site can by lying about its own "
    "rows. Beyond that it can only stop the run or spoil the result."
)
_ASSUMED_OF_THREE = (
    "Every member follows the protocol, no two operators pool what they see, and no site lies about its data. While a "
    "view is made, one trustee that runs altered software can read every site's rows."
)
_ASSUMED_OF_FOUR = (
    "No two operators pool what they see, and at most one member runs altered software or lies about its data. If one "
    "does, the guarantee of four seats is what remains."
)
_OF_EARLIER_VIEWS = (
    "Not covered: the earlier views of this series keep their own guarantee, which may be that of three seats. A "
    "series has that of its weakest view."
)
_AFTER_NEW_SEATS = (
    "Not covered: if the seats have changed since the view that this one follows, an altered coordinator need not "
    "count the same rows as then. It must only keep every group at its published size."
)


def in_a_line(checked: bool) -> str:
    """The guarantee of four seats if `checked`, and else of three."""
    return _FOUR_SEATS if checked else _THREE_SEATS


def assumption(checked: bool) -> str:
    """What the rest of a plan takes for granted."""
    return _ASSUMED_OF_FOUR if checked else _ASSUMED_OF_THREE


def of_earlier_views(release: Release, checked: bool) -> list[str]:
    """That four seats do nothing for the views that a follow-up copies. Its release does not say how many they had."""
    return [_OF_EARLIER_VIEWS] if checked and release.view and release.view.follows else []


def in_full(release: Release, checked: bool) -> list[str]:
    """The guarantee, and what it leaves uncovered in this release."""
    if not checked:
        return [_THREE_SEATS, "A roster with four seats holds against one site or trustee with altered software."]
    demands = [part.demands for part in outputs_of(release)]
    views = [demand for demand in demands if demand.kind == "view"]
    is_linked = any(demand.links_persons for demand in demands)
    items = [
        _FOUR_SEATS,
        "The trustees check each other. A failed check stops the run before anything more is opened, and no release "
        "runs again without each site's officer.",
        "Not covered: nothing detects a site that lies about its rows, and the result is then wrong.",
    ]
    if views:
        items.append(
            "Not covered: by lying, a site can steer among the valid ways to form the groups, and so learn a few bits "
            "about each group, which may be about one other site's part of it. Each interrupted attempt can "
            "give it a few more."
        )
    if is_linked:
        items += [
            "Not covered: a site can make up ids, to test whether those persons are at another site.",
            _altered_linker(any(demand.insiders for demand in views)),
        ]
    if earlier := of_earlier_views(release, checked):
        items += [*earlier, _AFTER_NEW_SEATS] if is_linked else earlier
    if not all(demand.insiders for demand in demands):
        items.append("Not covered: this release has insiders = 0, which has no defence against a site that lies.")
    items.append("Not covered: two operators that act together, or one attacker inside two members, defeat it all.")
    if is_linked:
        items.append("With four seats, every member of the run learns each site's padded number of tokens.")
    return items


def _altered_linker(has_insiders: bool) -> str:
    insiders = " It can also void the test of insiders = 1 for persons whom a site holds too." if has_insiders else ""
    return (
        "Not covered: the coordinator links persons. If altered, it cannot invent a person, but can count one at each "
        "of their sites, which at worst divides k by the number of sites. It can let in again a person who was "
        f"released through another site, or leave rows out.{insiders}"
    )
