"""Synthetic data's two rounds. Each is stored at the sites, so a retry draws no new noise and pays nothing more."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedanon.core.outputs.base import Published
from fedanon.core.outputs.statistics.admission import admit_sums
from fedanon.core.outputs.statistics.linked import Linked, LinkedAccount, admit_linked
from fedanon.core.outputs.statistics.rounds import Round, noisy_sums
from fedanon.core.outputs.statistics.run import Admitted
from fedanon.core.outputs.synthetic.files import Measured, write_synthetic
from fedanon.core.outputs.synthetic.settings import settings_of
from fedanon.core.outputs.synthetic.tables import NoisyTable, first_round, merged, packing_of, second_round
from fedanon.core.protocol.context import Context
from fedanon.core.protocol.tally import Rows
from fedanon.core.spec.release import Release


def noisy_cells(rows: Rows, tables: Sequence[NoisyTable]) -> list[int]:
    """One site's cells of all these tables, flat, each with a fresh share of its noise."""
    noisy = [rows.histogram(table) + table.noise.draw(table.cells).astype(object) for table in tables]
    return [cell for cells in noisy for cell in cells.tolist()]


async def admit_synthetic(
    ctx: Context, release: Release, site: LinkedAccount | None, state: Path, key_bits: int
) -> Admitted:
    """Every site's budget agrees to both rounds, and the key is made if there is none. Nothing is charged."""
    rho = settings_of(release).rho
    scales = [table.noise.scale for table in first_round(release, len(ctx.seating.sites), rho)]
    calibration = hashlib.sha256(repr(("synthetic 1", rho, scales)).encode()).digest()
    if settings_of(release).sites_per_person is None:
        return await admit_linked(ctx, release, calibration, site, state, rounds=2, part="synthetic data")
    return await admit_sums(ctx, release.digest, calibration, site, state, key_bits, rounds=2)


async def publish_synthetic(ctx: Context, release: Release, site: LinkedAccount | None, sums: Admitted) -> Published:
    settings, sites = settings_of(release), len(ctx.seating.sites)
    rho, notes = settings.rho, dict[str, Any](epsilon=settings.epsilon, delta=settings.delta)

    async def measure(step: str, tables: Sequence[NoisyTable], earlier: Sequence[Round]) -> Round:
        ctx.progress(f"synthetic data: counting {step}")
        if isinstance(sums, Linked):
            return await sums.noisy_sums(ctx.step(step), tables, earlier)
        notes["key_bits"] = sums.key.public.modulus.bit_length()
        packing = packing_of(tables, sites, notes["key_bits"])
        return await noisy_sums(ctx.step(step), sums, packing, site, lambda own: noisy_cells(own.rows, tables), earlier)

    singles = first_round(release, sites, rho)
    first = await measure("columns", singles, [])
    columns = merged(release, singles, first.totals)
    pairs = second_round(release, sites, rho, columns)
    pair_totals = (await measure("pairs", pairs, [first])).totals if pairs else []

    notes["budgets"] = first.balances
    measured = Measured(rho, singles, first.totals, columns, pairs, pair_totals, len(settings.keep))
    return Published(write_synthetic(release, sites, measured), {"synthetic": notes | sums.notes})
