"""Checking a series of views as a whole: each by itself, and each follow-up against the view that it follows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs import enters_ledger, output_of
from fedanon.core.release.manifest import NAME, Manifest
from fedanon.core.release.verify import Verified, read_folder
from fedanon.core.release.verify import verify as verify_folder
from fedanon.core.spec.followed import Followed

_UNCHECKED_START = "the views before the first one that you gave, which is itself a follow-up"


def verify(folder: str | Path | Sequence[str | Path], fingerprint: str | None = None) -> Verified:
    """Check a release from its files alone, or a list of folders as one series. Raises VerificationError at a fault.

    A series may come in any order. `fingerprint` is then the latest view's, whose manifest names all before it.
    """
    folders = [folder] if isinstance(folder, str | PathLike) else list(folder)
    if not folders:
        raise InputError("Give the output folder of a release, or those of a series.")
    return verify_folder(folders[0], fingerprint) if len(folders) == 1 else _verify_series(folders, fingerprint)


def _verify_series(folders: Sequence[str | Path], fingerprint: str | None) -> Verified:
    from fedanon.core.outputs.follow_up.output import UNCHECKED_COPY
    from fedanon.core.outputs.follow_up.summary import summary_of
    from fedanon.core.outputs.follow_up.verify import check_follow_up_files

    views = sorted(((Path(folder), *read_folder(Path(folder))) for folder in folders), key=lambda one: _place(one[1]))
    for (earlier_folder, earlier, earlier_files), (folder, manifest, files) in pairwise(views):
        followed, is_view = _followed(manifest), enters_ledger(earlier.release)
        signed = (earlier_folder / NAME).read_bytes()
        if not is_view or followed != summary_of(earlier.release, earlier.sites, signed, earlier_files):
            raise VerificationError(
                f"{folder} does not follow {earlier_folder}. Give one series, with no view left out."
            )
        _verify(earlier_folder, None)
        check_follow_up_files(manifest.release, files, None, earlier_files)
    latest = _verify(views[-1][0], fingerprint)
    names = ", ".join(manifest.release.name for _, manifest, _ in views)
    whole = (
        f"{names} are one series: each has no fault, and each follow-up keeps the cuts and the "
        "published values of the view before it"
    )
    unchecked = [line for line in latest.unchecked if line != UNCHECKED_COPY]
    if _place(views[0][1]):
        unchecked.append(_UNCHECKED_START)
    # A series has the guarantee of its weakest view.
    seats = min(manifest.seats for _, manifest, _ in views)
    if seats != latest.seats:
        weaker = ", ".join(manifest.release.name for _, manifest, _ in views if manifest.seats == seats)
        unchecked.append(f"that every member followed the protocol in the views that had three seats: {weaker}")
    return replace(latest, checked=(*latest.checked, whole), unchecked=tuple(unchecked), seats=seats)


def _followed(manifest: Manifest) -> Followed | None:
    from fedanon.core.outputs.follow_up.columns import followed_by
    from fedanon.core.outputs.follow_up.output import FollowUpOutput

    return followed_by(manifest.release) if output_of(manifest.release, FollowUpOutput) else None


def _place(manifest: Manifest) -> int:
    return followed.views if (followed := _followed(manifest)) else 0


def _verify(folder: Path, fingerprint: str | None) -> Verified:
    try:
        return verify_folder(folder, fingerprint)
    except VerificationError as error:
        raise VerificationError(f"{folder}: {error}") from None
