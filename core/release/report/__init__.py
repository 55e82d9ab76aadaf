"""report.html: one page for the person who signs a release off, made from the published files alone.

Every member writes it and signs its hash, so nothing in it may depend on the time, the platform or the member.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedanon.core.members.roster import Roster
from fedanon.core.page.templates import page, template
from fedanon.core.parts.view.plan import describe_view
from fedanon.core.parts.view.report.view import view_part
from fedanon.core.release.manifest import NAME
from fedanon.core.release.report.members import (
    MOST_FILES,
    budget_rows,
    hash_rows,
    operator_warnings,
    override_rows,
    roles,
)
from fedanon.core.release.report.promise import promise_of
from fedanon.core.spec.release import Release

REPORT = "report.html"
_PAGE = template(Path(__file__).with_name("report.jinja"))


def render(release: Release, manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    """`manifest` needs no hashes or signatures yet, and `files` are all the others that it will list."""
    sites, roster = manifest["sites"], Roster.model_validate(manifest["roster"])
    files = {name: data for name, data in files.items() if name != REPORT}
    chapters, plans = [], []
    # A release pays for importing only the parts that it has.
    if release.view and release.view.private:
        from fedanon.core.parts.private_view.plan import describe_sampled
        from fedanon.core.parts.private_view.report import sample_part

        chapters.append(sample_part(release, files))
        plans.append(describe_sampled(release, len(sites)))
    elif release.view:
        chapters.append(view_part(release, files))
        plans.append(describe_view(release, len(sites)))
    if release.statistics:
        from fedanon.core.parts.statistics.plan import describe_statistics
        from fedanon.core.parts.statistics.report import statistics_part

        chapters.append(statistics_part(release, files))
        plans.append(describe_statistics(release, len(sites)))
    promise = promise_of(release, plans, chapters)
    books = [chapter.books(manifest["notes"]) for chapter in chapters]
    warnings = [
        *promise.warnings,
        *(warning for chapter in chapters for warning in chapter.warnings),
        *operator_warnings(roster, sites),
        *(warning for own in books for warning in own.warnings),
    ]
    return page(
        _PAGE,
        title=f"Release report: {release.name}",
        footer=f"Release {release.digest.hex()[:16]}",
        release=release,
        roster=roster,
        sites=sites,
        figures=[figure for chapter in chapters for figure in chapter.figures.items()],
        warnings=warnings,
        promise=promise.lists,
        sections=[section for chapter in chapters for section in chapter.sections],
        roles=roles(roster, sites, [chapter.members for chapter in chapters if chapter.members]),
        charged=False,
        budgets=budget_rows(books),
        overrides=override_rows(books),
        manifest_name=NAME,
        hashes=hash_rows(release, roster, sites, files),
        unlisted_files=max(len(files) - MOST_FILES, 0),
    )
