"""Checks the published statistics against the release, by writing them again from their decrypted counters."""

import json
from collections.abc import Mapping, Sequence

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.statistics.calibration import calibrate, rho_fits
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.files import FORMAT, STATISTICS, write_statistics
from fedanon.core.protocol.context import Opening
from fedanon.core.spec.release import Release


def check_statistics(release: Release, sites: Sequence[str] | int, files: Mapping[str, bytes]) -> list[Opening]:
    """The openings that the files imply. Whether the noise was really drawn is beyond what files can show."""
    settings = settings_of(release)
    try:
        # Cells are dropped as they are read, to save memory. Their bytes are compared below.
        document = json.loads(files[STATISTICS], object_hook=lambda table: None if "interval" in table else table)
        version, rho = document["format"], document["rho"] if settings.delta else None
        if version > FORMAT:
            raise InputError(f"{STATISTICS} has format {version}, from a newer fedanon. Upgrade fedanon to verify it.")
        raws = [list(query["raw"]) for query in document["queries"]]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise _fault(STATISTICS, "is missing or cannot be read") from None
    # The published ρ is checked, not found again, so that a release outlives changes to OpenDP's conversion.
    if settings.delta and not (
        type(rho) is float and 1e-40 <= rho <= 1e9 and rho_fits(rho, settings.epsilon, settings.delta)
    ):
        raise _fault(STATISTICS, "states a ρ that the release's ε and δ do not allow")
    try:
        calibration = calibrate(release, sites if isinstance(sites, int) else len(sites), rho)
    except InputError:
        raise _fault(STATISTICS, "states noise that no site could have drawn") from None
    counters = [counter for raw in raws for counter in raw]
    if [len(raw) for raw in raws] != [query.layout.counters for query in calibration.queries] or not all(
        type(counter) is int and counter.bit_length() < 128 for counter in counters
    ):
        raise _fault(STATISTICS, "does not hold the counters that the release's queries need")
    for name, expected in write_statistics(release, calibration, counters).items():
        if files.get(name) != expected:
            raise _fault(name, "does not follow from the decrypted counters")
    return [Opening("statistics", counters)]


def _fault(file: str, what: str) -> VerificationError:
    return VerificationError(f"{file} {what}. Do not use this copy; ask the coordinator for the original.")
