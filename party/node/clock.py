"""The coarse clock on which a node says that it is ready, or that it is not.

Other members see when a node has read its data. How long that takes depends on the rows, so the node answers only at
whole multiples of a step after it began.
"""

import asyncio
import math
from collections.abc import Awaitable
from typing import TypeVar

DEFAULT_STEP = 5.0

T = TypeVar("T")


async def on_the_clock(step: float, work: Awaitable[T]) -> T:
    """The work's result or its error, at the next multiple of `step` seconds. Cancelling does not wait."""
    loop = asyncio.get_running_loop()
    began = loop.time()

    async def next_tick() -> None:
        ticks = math.floor((loop.time() - began) / step) + 1
        await asyncio.sleep(began + ticks * step - loop.time())

    try:
        result = await work
    except Exception:
        await next_tick()
        raise
    await next_tick()
    return result
