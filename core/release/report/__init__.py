"""report.html: one page for the person who signs a release off, made from the published files alone.

Every member writes it and signs its hash, so nothing in it may depend on the time, the platform or the member.
"""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from fedanon.core.members.roster import Roster
from fedanon.core.page.markup import bullets, page, section, tag
from fedanon.core.parts.view.report.view import view_part
from fedanon.core.release.report.members import members_part
from fedanon.core.release.report.promise import promise_part
from fedanon.core.spec.release import Release

REPORT = "report.html"


def render(release: Release, manifest: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    """`manifest` needs no hashes or signatures yet, and `files` are all the others that it will list."""
    sites, files = manifest["sites"], {name: data for name, data in files.items() if name != REPORT}
    parts = [promise_part(release, len(sites))]
    # A release pays for importing only the parts that it has.
    if release.view and release.view.private:
        from fedanon.core.parts.private_view.report import sample_part

        parts.append(sample_part(release, files))
    elif release.view:
        parts.append(view_part(release, files))
    if release.statistics:
        from fedanon.core.parts.statistics.report import statistics_part

        parts.append(statistics_part(release, files))
    parts.append(members_part(release, Roster.model_validate(manifest["roster"]), sites, manifest["notes"], files))
    figures = (tag("div", tag("b", value), caption) for part in parts for caption, value in part.figures.items())
    return page(
        f"Release report: {release.name}",
        f"Release {release.digest.hex()[:16]}",
        tag(
            "header",
            tag("p", "Release report", class_="kind"),
            tag("h1", release.name),
            tag("p", release.purpose, class_="purpose") if release.purpose else None,
            tag("p", f"From {len(sites)} sites: {', '.join(sites)}", class_="note"),
        ),
        tag("div", figures, class_="figures"),
        _warnings([warning for part in parts for warning in part.warnings]),
        (part.sections for part in parts),
    )


def _warnings(warnings: list[str]) -> Markup:
    if not warnings:
        return section("Warnings", tag("p", "None. The limits and assumptions below still apply."))
    return tag("section", tag("h2", "Warnings: read these before you sign"), bullets(warnings), class_="warnings")
