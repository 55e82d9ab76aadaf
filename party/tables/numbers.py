"""Numbers as people write them, put in their bins exactly."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedanon.core.spec.domain import NumberDomain
from fedanon.core.spec.spelling import fold
from fedanon.party.sources.cells import as_numpy, matches

PLAIN = r"-?\d{1,15}(?:\.\d{1,30})?"
TWO_WAYS = r"-?[1-9]\d{0,2}\.\d{3}"


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"([+-]?)(?=[{mark}]?\d)(\d*|{grouped})(?:[{mark}](\d*))?(e[+-]?\d{{1,3}})?", re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def readings(text: str) -> dict[str, Decimal]:
    """The number that a text spells, for each decimal mark under which it spells one."""
    if not text.isascii() and any(char.isdigit() and not char.isdecimal() for char in text):
        return {}  # folding would turn 10³, or 10 with a footnote's mark, into 103
    folded = fold(text)
    found = {mark: grammar.fullmatch(folded) for mark, grammar in _GRAMMARS.items()}
    return {
        mark: Decimal(f"{parts[1]}0{re.sub('[^0-9]', '', parts[2])}.{parts[3] or 0}{parts[4] or ''}")
        for mark, parts in found.items()
        if parts
    }


def without_mark(text: str) -> str:
    """A plain number in a spelling that reads the same under either decimal mark: 1.234 as 1234e-3."""
    whole, _, decimals = text.partition(".")
    return f"{whole}{decimals}e-{len(decimals)}" if re.fullmatch(PLAIN, text) else text


def is_whole(value: Decimal) -> bool:
    """Whether the number has no fraction, however it is written."""
    return value == value.to_integral_value()


def without_noise(value: Decimal, domain: NumberDomain) -> Decimal:
    """The number that was meant, where binary floating point has clearly left its mark.

    That is 0 for 5.4e-79, 36.6 for a float32's 36.599998474121094 and, among whole numbers, 34 for 33.999999999999996.
    """
    if abs(value) < Decimal("1e-30"):
        return Decimal(0)
    digits = len(value.normalize().as_tuple().digits)
    if not 13 <= digits <= 17 or abs(value) >= 10**13:
        return value
    single = float(np.float32(float(value)))
    short = Decimal(f"{single:.7g}")
    is_widened = Decimal(f"{single:.{digits}g}") == value and float(np.float32(float(short))) == single
    if is_widened and abs(short - value) * 100 < domain.step:
        return short
    return value if domain.stepped else Decimal(f"{value:.15g}")


def plain_bins(
    texts: pa.Array, domain: NumberDomain
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.bool_]]:
    """For texts that match PLAIN: their values, their bins from -1 to size, and where the bin is certain.

    Rounding to a float keeps order, and keeps apart all decimals of up to 15 digits, as every edge is. So comparing
    floats is exact, except between an edge and a longer text that rounds to the same float.
    """
    values = as_numpy(texts.cast(pa.float64()), np.float64)
    scale = 10 ** max(0, *(-int(number.as_tuple().exponent) for number in (domain.minimum, domain.step)))
    start, width = int(domain.minimum * scale), int(domain.step * scale)
    bins = np.floor((values * scale - start) / width).clip(-1, domain.size).astype(np.int64)
    bins -= values < (start + bins * width) / scale
    bins += values >= (start + (bins + 1) * width) / scale
    short = matches(texts, r"-?(?:[\d.]{1,15})")
    on_edge = values == (start + bins * width) / scale
    # Within a float32's error of an edge, a text may be that edge with noise.
    edges = (start + np.stack([bins, bins + 1]) * width) / scale
    near_edge = (np.abs(edges - values) <= np.abs(values) * 2.0**-23).any(axis=0)
    return values, bins.clip(-1, domain.size), np.where(on_edge, short, domain.stepped & ~near_edge)
