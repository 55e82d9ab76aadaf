"""Statistics from end to end: size the noise, admit the run, take one round of noisy sums, and write the files."""

import asyncio
import hashlib
from pathlib import Path
from typing import Any, Protocol

from fedanon.core.outputs.base import Published
from fedanon.core.outputs.statistics.admission import AdmittedTotals, admit_sums
from fedanon.core.outputs.statistics.calibration import Calibration, calibrate
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.digits import QueryHistogram
from fedanon.core.outputs.statistics.files import write_statistics
from fedanon.core.outputs.statistics.linked import Linked, LinkedAccount, admit_linked
from fedanon.core.outputs.statistics.rounds import noisy_sums
from fedanon.core.protocol.context import Context
from fedanon.core.spec.release import Release

# Linked persons are added up in shares, and rows under the federation's key.
Admitted = Linked | AdmittedTotals


class StatisticsSite(LinkedAccount, Protocol):
    """A site's data and budget. The party layer holds them."""

    def noisy_counters(self, calibration: Calibration) -> list[int]: ...


async def admit_statistics(
    ctx: Context, release: Release, site: StatisticsSite | None, state: Path, key_bits: int
) -> Admitted:
    """Every site's budget agrees, and a key is made if one is needed and there is none. Nothing is charged."""
    calibration = calibrate(release, len(ctx.seating.sites))
    if settings_of(release).counts_once:
        return await admit_linked(ctx, release, calibration.digest, site, state)
    return await admit_sums(ctx, release.digest, calibration.digest, site, state, key_bits)


async def publish_statistics(ctx: Context, release: Release, site: StatisticsSite | None, sums: Admitted) -> Published:
    settings, calibration = settings_of(release), calibrate(release, len(ctx.seating.sites))
    if ctx.me == ctx.trustees[0]:
        ctx.progress("statistics: adding noise")
    notes: dict[str, Any] = {"epsilon": settings.epsilon, "delta": settings.delta or 0}
    if isinstance(sums, Linked):
        result = await sums.noisy_sums(ctx, list(map(QueryHistogram, calibration.queries)))
    else:
        modulus = sums.key.public.modulus
        packing = calibration.packing(modulus.bit_length())
        result = await noisy_sums(ctx, sums, packing, site, lambda own: own.noisy_counters(calibration))
        notes |= {"key_bits": modulus.bit_length(), "key": hashlib.sha256(f"{modulus:x}".encode()).hexdigest()}
    files = await asyncio.to_thread(write_statistics, release, calibration, result.totals)
    return Published(files, {"statistics": notes | {"budgets": result.balances} | sums.notes})
