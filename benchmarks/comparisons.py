"""Secure comparisons a second over real gRPC, between three node processes and through the relay.

Nodes only ever run releases, so the benchmark has the simulation's processes load a hook that compares first.
"""

import json
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np

from fedanon.core.protocol.context import Context
from fedanon.core.release import make as release
from fedanon.crypto.circuits import non_negative
from fedanon.crypto.shares import Sums
from fedanon.crypto.three_seats import ThreeSeats
from fedanon.scenarios.federation.caller import simulate

LANES, BATCHES = 2**21, 10


def measure(job_release: Path, sites: dict[str, Path], folder: Path) -> dict[str, float]:
    result = folder / "comparisons.json"
    (folder / "sitecustomize.py").write_text(f"from benchmarks.comparisons import hook\nhook({str(result)!r})\n")
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join([str(folder), str(Path(__file__).parents[1])])):
        simulate(job_release, sites, folder / "out", four_seats=False)
    return json.loads(result.read_text())


def hook(result: str) -> None:
    publish = release._publish

    async def compare_first(ctx: Context, *arguments):
        if ctx.me in ctx.trustees:
            figures = await _compare(ctx.step("benchmark"))
            if ctx.me == ctx.trustees[0]:
                Path(result).write_text(json.dumps(figures))
        return await publish(ctx, *arguments)

    release._publish = compare_first


async def _compare(ctx: Context) -> dict[str, float]:
    engine, rng = ThreeSeats(ctx), np.random.default_rng(0)
    values, mask = rng.integers(-(2**15) + 1, 2**15, LANES, np.int16), rng.integers(0, 2**16, LANES, np.uint16)
    secrets = Sums(engine.seat, [mask, values.view(np.uint16) - mask, 0 * mask][engine.seat])
    await ctx.exchange(b"", ctx.trustees, 0)
    started, sent = time.perf_counter(), ctx.run.bytes_sent
    for _ in range(BATCHES):
        signs = await engine.run(non_negative(engine, secrets, 2**15 - 1))
    opened = await engine.run(engine.open_bits(signs[None]))
    seconds = time.perf_counter() - started
    assert (opened == (values >= 0)).all()
    return {"a second": LANES * BATCHES / seconds, "bytes each": (ctx.run.bytes_sent - sent) / LANES / BATCHES}
