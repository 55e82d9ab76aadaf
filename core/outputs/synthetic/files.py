"""synthetic.json: both rounds' noisy totals. Reading it works out again which tables those must be."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedanon.core.errors import InputError, VerificationError
from fedanon.core.outputs.statistics.calibration import rho_fits
from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.synthetic.settings import settings_of
from fedanon.core.outputs.synthetic.tables import Grouping, NoisyTable, first_round, merged, second_round
from fedanon.core.spec.release import Release

FORMAT = 1
SYNTHETIC = "synthetic.json"


@dataclass(frozen=True, eq=False)
class Measured:
    """Each round's tables with their totals, flat, and the columns as the second round counts them."""

    rho: float
    singles: list[NoisyTable]
    single_totals: list[int]
    columns: list[Grouping]
    pairs: list[NoisyTable]
    pair_totals: list[int]


def write_synthetic(release: Release, sites: int, measured: Measured) -> dict[str, bytes]:
    settings = settings_of(release)
    document = {
        "format": FORMAT,
        "epsilon": float(settings.epsilon),
        "delta": settings.delta,
        "rho": measured.rho,
        "sites": sites,
        "columns": _tables(measured.singles, measured.single_totals),
        "merged": {column.name: np.flatnonzero(column.rare).tolist() for column in measured.columns},
        "pairs": _tables(measured.pairs, measured.pair_totals),
    }
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
    return {SYNTHETIC: ("{\n" + ",\n".join(lines) + "\n}\n").encode()}


def _tables(tables: Sequence[NoisyTable], totals: Sequence[int]) -> list[dict[str, Any]]:
    entries, start = [], 0
    for table in tables:
        names, raw = [axis.name for axis in table.axes], list(totals[start : start + table.cells])
        entries.append({"by": names, "shape": table.shape, "deviation": deviation(table.noise), "raw": raw})
        start += table.cells
    return entries


def read_synthetic(release: Release, files: Mapping[str, bytes], sites: int | None = None) -> Measured:
    """Raises VerificationError unless the file is what these totals give. `sites` is how many must have taken part."""
    settings = settings_of(release)
    try:
        document = json.loads(files[SYNTHETIC])
        if (version := document["format"]) > FORMAT:
            raise InputError(f"{SYNTHETIC} has format {version}, from a newer fedanon. Upgrade fedanon.")
        rho, sites = document["rho"], sites or document["sites"]
        first, second = ([count for table in document[key] for count in table["raw"]] for key in ("columns", "pairs"))
    except (KeyError, TypeError, ValueError, RecursionError):
        raise _fault("is missing or cannot be read") from None
    if type(sites) is not int or not 2 <= sites <= 1000:
        raise _fault("states a number of sites that no release has")
    # The published ρ is checked, not found again, so that a release outlives changes to OpenDP's conversion.
    if type(rho) is not float or not 1e-40 <= rho <= 1e9 or not rho_fits(rho, settings.epsilon, settings.delta):
        raise _fault("states a ρ that the release's ε and δ do not allow")
    singles = first_round(release, sites, rho)
    _require_counters(singles, first)
    columns = merged(singles, first)
    pairs = second_round(release, sites, rho, columns)
    _require_counters(pairs, second)
    measured = Measured(rho, singles, first, columns, pairs, second)
    if write_synthetic(release, sites, measured)[SYNTHETIC] != files[SYNTHETIC]:
        raise _fault("does not follow from the first round's totals")
    return measured


def _require_counters(tables: Sequence[NoisyTable], totals: Sequence[object]) -> None:
    are_counts = all(type(total) is int and total.bit_length() < 128 for total in totals)
    if not are_counts or len(totals) != sum(table.cells for table in tables):
        raise _fault("does not hold the counters that the release and the first round's totals call for")


def _fault(what: str) -> VerificationError:
    return VerificationError(f"{SYNTHETIC} {what}. Do not use this copy; ask a site for its own.")
