"""Statistics from end to end: size the noise, admit the run, take one round of noisy sums, and write the files."""

import asyncio
import hashlib
from pathlib import Path
from typing import Protocol

from fedanon.core.outputs.base import Published
from fedanon.core.outputs.statistics.admission import Account, AdmittedTotals, admit_sums
from fedanon.core.outputs.statistics.calibration import Calibration, calibrate
from fedanon.core.outputs.statistics.counters import settings_of
from fedanon.core.outputs.statistics.files import write_statistics
from fedanon.core.outputs.statistics.rounds import noisy_sums
from fedanon.core.protocol.context import Context
from fedanon.core.spec.release import Release


class StatisticsSite(Account, Protocol):
    """A site's data and budget. The party layer holds them."""

    def noisy_counters(self, calibration: Calibration) -> list[int]: ...


async def admit_statistics(
    ctx: Context, release: Release, site: StatisticsSite | None, state: Path, key_bits: int
) -> AdmittedTotals:
    """Every site's budget agrees, and the key is made if there is none. Nothing is charged."""
    calibration = calibrate(release, len(ctx.seating.sites))
    return await admit_sums(ctx, release.digest, calibration.digest, site, state, key_bits)


async def publish_statistics(
    ctx: Context, release: Release, site: StatisticsSite | None, sums: AdmittedTotals
) -> Published:
    calibration, modulus = calibrate(release, len(ctx.seating.sites)), sums.key.public.modulus
    if ctx.me == ctx.trustees[0]:
        ctx.progress("statistics: adding noise")
    packing = calibration.packing(modulus.bit_length())
    result = await noisy_sums(ctx, sums, packing, site, lambda own: own.noisy_counters(calibration))
    settings = settings_of(release)
    notes = {
        "epsilon": settings.epsilon,
        "delta": settings.delta or 0,
        "key_bits": modulus.bit_length(),
        "key": hashlib.sha256(f"{modulus:x}".encode()).hexdigest(),
        "budgets": result.balances,
        **sums.notes,
    }
    files = await asyncio.to_thread(write_statistics, release, calibration, result.totals)
    return Published(files, {"statistics": notes})
