"""Binary logarithms in fixed point: of public integers, and bounds on those of secret ones."""

from decimal import Context
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fedanon.crypto.arithmetic import Table, look_up, to_sums
from fedanon.crypto.circuits import either
from fedanon.crypto.engine import Engine, together
from fedanon.crypto.shares import Bits, Sums

FINE, COARSE = 40, 24  # bits after the point
DIGITS = 10  # the leading bits of a secret that are looked up


@cache
def log(number: int) -> int:
    """log₂ in units of 2^-FINE, as the sum of the prime factors' rounded logs. So log(ab) = log(a) + log(b) exactly.

    Decimal's logarithm is correctly rounded, so unlike libm's it is the same on every platform.
    """
    if number < 2:
        return 0
    factor = 2
    while factor * factor <= number:
        if number % factor == 0:
            return log(factor) + log(number // factor)
        factor += 1
    context = Context(prec=40)
    return round(context.multiply(context.divide(context.ln(number), context.ln(2)), 2**FINE))


def logs(size: int) -> NDArray[np.int64]:
    """`log` of each integer below `size`."""
    return np.array(list(map(log, range(size))), np.int64)


@cache
def _leading() -> Table:
    """Leading digits that were rounded up to 2^DIGITS wrap to place 0."""
    return Table(np.append(log(2**DIGITS), logs(2**DIGITS)[1:]) >> FINE - COARSE)


async def log_bound(engine: Engine, x: Bits, upper: Bits) -> Sums:
    """log₂ x in units of 2^-COARSE, for x ≥ 1 of more than DIGITS bits, to within two units of a bound on it.

    All but the leading DIGITS digits of x are rounded away: up where `upper` is set, else down.
    """
    longer = x[DIGITS:]  # becomes: whether x has more than DIGITS + i digits
    for stage in range((len(longer) - 1).bit_length()):
        reach = 1 << stage
        longer = Bits.join([await either(engine, longer[:-reach], longer[reach:]), longer[-reach:]])
    shifted = Bits.join([~longer[:1], longer[:-1] ^ longer[1:], longer[-1:]])  # one-hot: the digits to drop
    shifts = np.arange(len(shifted))
    digits = (engine.product(shifted.parts, x[shifts + digit].parts) for digit in range(DIGITS))
    terms = [*(np.bitwise_xor.reduce(digit, axis=1) for digit in digits), engine.product(longer[0].parts, upper.parts)]
    picked = await engine.reshare(np.stack(terms, axis=1), x.lanes)
    shift = Bits.stack([shifted[shifts >> bit & 1 == 1].parity() for bit in range(len(longer).bit_length())])
    leading, rounding, dropped = await together(*(to_sums(engine, z) for z in (picked[:-1], picked[-1:], shift)))
    return await look_up(engine, _leading(), leading + rounding) + dropped * (1 << COARSE)
