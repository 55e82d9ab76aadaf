"""report.html: one document for the person who signs a release off, made from the published files alone.

Every member writes it and signs its hash, so nothing in it may depend on a clock, the platform or the member.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedanon.core.members.roster import Roster
from fedanon.core.outputs import outputs_of
from fedanon.core.page.templates import page, template
from fedanon.core.release.manifest import NAME, hashes, seats_of
from fedanon.core.release.report.members import (
    MOST_FILES,
    budget_rows,
    digest_of_files,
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
    outputs = outputs_of(release)
    chapters = [output.report(files) for output in outputs]
    four_seats = seats_of(roster, manifest["notes"]) == 4
    promise = promise_of(release, [output.plan(len(sites)) for output in outputs], chapters, four_seats)
    books = [chapter.books(manifest["notes"]) for chapter in chapters]
    # What an output does not tell, the report says is missing. It never takes silence to mean that there was nothing.
    untold = [output.demands.kind for output, chapter in zip(outputs, chapters, strict=True) if chapter.members is None]
    unaccounted = [
        output.demands.kind
        for output, own in zip(outputs, books, strict=True)
        if (output.demands.is_private or output.demands.local_epsilon) and not own.budgets
    ]
    warnings = [
        *promise.warnings,
        *(warning for chapter in chapters for warning in chapter.warnings),
        *(f"This report does not say what the members held and learned in making the {kind}." for kind in untold),
        *operator_warnings(roster, sites),
        *(warning for own in books for warning in own.warnings),
    ]
    digests = hashes(files)
    return page(
        _PAGE,
        title=f"Release report: {release.name}",
        footer=f"Release {release.digest.hex()[:16]}",
        release=release,
        roster=roster,
        sites=sites,
        date=manifest["date"],
        figures=[figure for chapter in chapters for figure in chapter.figures.items()],
        warnings=warnings,
        in_short=promise.in_short,
        signed={"The roster": roster.fingerprint, "Digest of the files": digest_of_files(digests)},
        promise=promise.lists,
        sections=[section for chapter in chapters for section in chapter.sections],
        roles=roles(release, roster, sites, [chapter.members for chapter in chapters if chapter.members], four_seats),
        untold=untold,
        unaccounted=unaccounted,
        budgets=budget_rows(books),
        overrides=override_rows(books),
        manifest_name=NAME,
        hashes=hash_rows(release, roster, sites, digests),
        unlisted_files=max(len(files) - MOST_FILES, 0),
    )
