"""The promise and its assumptions, in the plan's own sentences: the officer signs what the officer approved."""

from fedanon.core.page.chapter import Chapter
from fedanon.core.page.markup import bullets, section, tag
from fedanon.core.parts.view.plan import describe_view
from fedanon.core.spec.release import Release

_ASSUMED = "Every member follows the protocol, no two operators pool what they see, and no site lies about its data."
_WARNING = "Warning: "


def promise_part(release: Release, sites: int) -> Chapter:
    """The plan's warnings move to the top of the page."""
    plan, assumptions = dict[str, list[str]](), [_ASSUMED]
    if release.view and release.view.private:
        from fedanon.core.parts.private_view.plan import describe_sampled

        plan |= describe_sampled(release, sites)
    elif release.view:
        plan |= describe_view(release, sites)
        assumptions.append("Of the view's columns, an attacker knows only a person's quasi-identifiers.")
    if release.statistics:
        from fedanon.core.parts.statistics.plan import describe_statistics

        # The charts show the actual intervals, for every query that the page has room for.
        plan |= {key: items for key, items in describe_statistics(release, sites).items() if "error" not in key}
    plan["All of this assumes"] = [*assumptions, _persons(release)]
    warnings = [
        _standing_alone(key, item) for key, items in plan.items() for item in items if item.startswith(_WARNING)
    ]
    calm = {heading: [item for item in items if not item.startswith(_WARNING)] for heading, items in plan.items()}
    lists = ([tag("h3", heading), bullets(items)] for heading, items in calm.items() if items)
    return Chapter({}, warnings, [section("The promise", lists)])


def _standing_alone(heading: str, warning: str) -> str:
    """Away from its heading, a warning must say which part of the release it is about."""
    subject = next((name for name in ("view", "statistics") if name in heading), "release")
    return f"The {subject}: {warning.removeprefix(_WARNING)}"


def _persons(release: Release) -> str:
    if release.person is None:
        return (
            f"{_WARNING}there is no [person], so each row is taken as a different person. Someone with several "
            "rows can be protected less than this report says."
        )
    where = "everywhere" if release.linked else "at each site"
    return f"One person has one {release.person.id} {where}. Each site kept one row for each, and no id is published."
