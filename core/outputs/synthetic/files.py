"""synthetic.json: both rounds' noisy totals. Reading it works out again which tables those must be."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedanon.core.outputs.statistics.estimates import deviation
from fedanon.core.outputs.statistics.files import fault, reading, require_counters, stated_rho
from fedanon.core.outputs.synthetic.settings import settings_of
from fedanon.core.outputs.synthetic.tables import Grouping, NoisyTable, first_round, merged, second_round
from fedanon.core.spec.release import Release
from fedanon.core.storage.files import require_known_format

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
    kept: int  # so many of the `pairs` come first, as the sets of `keep`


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
        **({"runs": runs} if (runs := {one.name: one.run for one in measured.columns if one.run > 1}) else {}),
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
    with reading(SYNTHETIC):
        document = json.loads(files[SYNTHETIC])
        require_known_format(document, SYNTHETIC, FORMAT)
        rho = stated_rho(SYNTHETIC, document["rho"], settings.epsilon, settings.delta)
        sites = sites or document["sites"]
        first, second = ([count for table in document[key] for count in table["raw"]] for key in ("columns", "pairs"))
    if type(sites) is not int or not 2 <= sites <= 1000:
        raise fault(SYNTHETIC, "states a number of sites that no release has")
    singles = first_round(release, sites, rho)
    require_counters(SYNTHETIC, first, sum(table.cells for table in singles))
    columns = merged(release, singles, first)
    pairs = second_round(release, sites, rho, columns)
    require_counters(SYNTHETIC, second, sum(table.cells for table in pairs))
    measured = Measured(rho, singles, first, columns, pairs, second, len(settings.keep))
    if write_synthetic(release, sites, measured)[SYNTHETIC] != files[SYNTHETIC]:
        raise fault(SYNTHETIC, "does not follow from the first round's totals")
    return measured
