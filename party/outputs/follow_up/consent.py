"""Whether a site lets a view be followed. It asks its ledger and its own copy of that view, and reads no export."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedanon.core.errors import FedanonError, RefusedError
from fedanon.core.members.home import Home
from fedanon.core.outputs.follow_up.columns import followed_by
from fedanon.core.outputs.follow_up.summary import summary_of
from fedanon.core.outputs.view.settings import settings_of
from fedanon.core.release.manifest import NAME
from fedanon.core.release.verify import read_folder
from fedanon.core.spec.followed import Followed
from fedanon.core.spec.release import Release
from fedanon.party.books.ledger import Entry, Ledger
from fedanon.party.books.losses import finished_releases
from fedanon.party.outputs.follow_up.tree_rows import trees_in
from fedanon.party.outputs.view.judgement import digest_of, named

# Among the sources that a view's entry says it added, this marks a refinement.
NEW_CUTS = "(new cuts)"
_OLDER = "its series has a later view. Give follows the folder of the latest view."


def consent_to(release: Release, ledger: Ledger) -> Mapping[str, bytes] | None:
    """The site's own copy of the followed view, or None if it joins. Raises RefusedError with the cause."""
    home, followed = Home(ledger.path.parent.parent), followed_by(release)
    if (own := followed_entry(release, home.card().name, ledger)) is None:
        return None
    files = _own_copy(followed, home.releases)
    runs = [entry for entry in _before(release, ledger) if entry.proposal.release == followed.release]
    if not own.files and len(runs) > 1 and not _is_last_made(followed, ledger):
        raise _refusal(followed, _OLDER)
    return files


def followed_entry(release: Release, me: str, ledger: Ledger) -> Entry | None:
    """The followed view in the ledger, or None if the site joins. Raises RefusedError unless it may be followed."""
    followed, before = followed_by(release), _before(release, ledger)
    if me not in followed.sites:
        return None
    if (own := entry_followed(followed, before)) is None:
        raise _refusal(
            followed,
            "it is not in this data set's ledger of views. It was made by another federation, of another data set "
            "or, in a simulation, with another --state.",
        )
    if own.state == "abandoned":
        raise _refusal(followed, "it was abandoned here. Follow the view before it, if there is one.")
    later = [entry for entry in before if entry.state != "abandoned" and parent_of(entry, before, ledger) == own]
    if stopped := next((entry for entry in (own, *later) if entry.state == "started"), None):
        raise _refusal(
            followed,
            f"{named(stopped)} was begun and has not finished here. Run that release again first, or have this "
            "site's officer abandon it with `fedanon ledger DIR --abandon VIEW`.",
        )
    if later:
        raise _refusal(followed, _OLDER)
    _require_rows(release, own, ledger)
    if settings_of(release).refine and any(entry.is_lost for entry in series_in(followed, before, ledger)):
        raise _refusal(
            followed, "this site has lost its rows of a view of the series, which new cuts would need. Remove refine."
        )
    return own


def entry_followed(followed: Followed, entries: Sequence[Entry]) -> Entry | None:
    """An earlier version noted no digest of the files, so of its views by one release only the last can be followed."""
    runs = [entry for entry in entries if _is_of(followed, entry)]
    runs = [one for one in runs if one.files == digest_of(followed.files)] or [one for one in runs if not one.files]
    return next((entry for entry in reversed(runs) if entry.state != "abandoned"), runs[-1] if runs else None)


def series_in(followed: Followed, entries: Sequence[Entry], ledger: Ledger) -> list[Entry]:
    """The views that are followed, latest first."""
    series, entry = list[Entry](), entry_followed(followed, entries)
    while entry and len(series) < followed.views:
        series.append(entry)
        entry = parent_of(entry, entries, ledger)
    return series


def parent_of(entry: Entry, entries: Sequence[Entry], ledger: Ledger) -> Entry | None:
    """The view that one of these follows, if any."""
    if entry.follows is not None:
        return next((other for other in entries if other.proposal.id == entry.follows), None)
    # An earlier version followed only the latest view. A view without stored rows may have been a follow-up.
    arrays, place = ledger.rows(entry.proposal.id), entries.index(entry)
    return entries[place - 1] if place and (trees_in(arrays) or not arrays) else None


def require_earlier_sites(release: Release, sites: Sequence[str], ledger: Ledger) -> None:
    """Only the site that supplied a row knows its class."""
    followed = followed_by(release)
    if not set(followed.sites) & set(sites):
        raise _refusal(followed, "none of its sites takes part.")
    own = entry_followed(followed, _before(release, ledger))
    if own and (absent := own.absent_from(sites)):
        raise _refusal(
            followed,
            f"{', '.join(absent)} took part in it, and must take part again, even with no rows. If it has left for "
            "good, this site's officer can retire it, once, with `fedanon ledger DIR --retire SITE --reason TEXT`.",
        )


def _before(release: Release, ledger: Ledger) -> list[Entry]:
    """The views that count. A retry or a repeat sees those that its first run saw."""
    counted = [entry for entry in ledger.entries() if entry.state != "refused"]
    first_run = next((entry for entry in counted if entry.proposal.release == release.digest.hex()), None)
    return [entry for entry in counted if first_run is None or entry.proposal.id in first_run.earlier]


def _is_of(followed: Followed, entry: Entry) -> bool:
    return (entry.proposal.release, list(entry.proposal.sites)) == (followed.release, followed.sites)


def _require_rows(release: Release, entry: Entry, ledger: Ledger) -> None:
    followed = followed_by(release)
    if entry.is_lost or entry.proposal.id in ledger.with_rows():
        return
    if followed.views > 1 or followed.has_layer:
        raise _refusal(
            followed,
            "the officer has dropped its stored rows, which a follow-up needs. The series has ended, but linked "
            'persons who are new can begin another, with persons = "new".',
        )
    declared = {column.name for column in (*release.quasi, *release.sensitive)}
    if lacking := [column.name for column in followed.columns if column.name not in declared]:
        raise _refusal(
            followed,
            "its rows are not stored here, so they must be read again to show that they are unchanged. Declare "
            f"{lacking[0]} and every other column as that release did.",
        )


def _own_copy(followed: Followed, releases: Path) -> Mapping[str, bytes]:
    for folder in sorted(releases.glob(f"*-{followed.manifest[:16]}*")):
        try:
            manifest, files = read_folder(folder)
            if summary_of(manifest.release, manifest.sites, (folder / NAME).read_bytes(), files) == followed:
                return files
        except FedanonError:
            continue  # somebody has edited this copy, and there may be another
    raise _refusal(
        followed,
        "it is none of this site's own copies. Either the folder was changed or comes from another federation, or the "
        "site's copy was moved out of its releases folder and must be put back.",
    )


def _is_last_made(followed: Followed, ledger: Ledger) -> bool:
    """One release can make many views, as with `persons = "new"`. The audit log has the order of their copies."""
    done = finished_releases(ledger.path.parent)
    folders = dict.fromkeys(folder for *asked, folder in done if asked == [ledger.dataset, followed.name])
    return not folders or followed.manifest[:16] in list(folders)[-1]


def _refusal(followed: Followed, cause: str) -> RefusedError:
    return RefusedError(f"the view {followed.name} cannot be followed: {cause}")
