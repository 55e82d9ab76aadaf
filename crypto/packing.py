"""A site's plaintexts: many signed counters in each, so that adding plaintexts adds every counter, and their masks.

A plaintext is Σ cᵢ·2^(offsetᵢ) over the integers. A negative counter borrows from the slot above, and unpacking from
the lowest slot gives that back. Only the final sums have to fit their slots.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import SupportsIndex

from fedanon.crypto.prg import Prg, derive
from fedanon.crypto.ring import ProtocolFault


class Packing:
    """Where each counter lies, given runs of (how many counters, the largest magnitude of their sums).

    Where a member can lower that bound, counters `may_spill`. The sum of the plaintexts still depends on the counters'
    sums alone, whereas refusing or clamping a large counter would tell of one site.
    """

    def __init__(self, runs: Iterable[tuple[int, int]], key_bits: int, may_spill: bool = False) -> None:
        self._may_spill = may_spill
        # The modulus is at least 2^(key_bits − 1), and a signed plaintext must stay under half of it.
        capacity = key_bits - 2
        self._plaintexts: list[list[int]] = []
        free = 0
        for count, bound in runs:
            width = bound.bit_length() + 1
            if width > capacity:
                raise ValueError("a counter is too large for the key")
            while count:
                if free < width:
                    self._plaintexts.append([])
                    free = capacity
                taken = min(count, free // width)
                self._plaintexts[-1] += [width] * taken
                count, free = count - taken, free - taken * width

    def __len__(self) -> int:
        """How many plaintexts it takes."""
        return len(self._plaintexts)

    def pack(self, counters: Sequence[SupportsIndex]) -> list[int]:
        """Signed counters, side by side in plaintexts."""
        if len(counters) != sum(map(len, self._plaintexts)):
            raise ValueError("the wrong number of counters")
        remaining, plaintexts = map(operator.index, counters), []
        for widths in self._plaintexts:
            plaintext = offset = 0
            for width, counter in zip(widths, remaining, strict=False):
                if abs(counter) >> (width - 1) and not self._may_spill:
                    raise ValueError("a counter does not fit its slot")
                plaintext += counter << offset
                offset += width
            plaintexts.append(plaintext)
        return plaintexts

    def unpack(self, plaintexts: Sequence[int]) -> list[int]:
        """The counters in these plaintexts, or in sums of such plaintexts."""
        counters = []
        for widths, plaintext in zip(self._plaintexts, plaintexts, strict=True):
            for width in widths:
                half = 1 << (width - 1)
                plaintext, shifted = (plaintext + half) >> width, (plaintext + half) & (2 * half - 1)
                counters.append(shifted - half)
            if plaintext:
                raise ProtocolFault("a plaintext that holds more than its slots")
        return counters


def masked(plaintexts: Sequence[int], modulus: int, me: str, pair_keys: Mapping[str, bytes]) -> list[int]:
    """The plaintexts under masks that cancel in the sum over all sites, as signed numbers of magnitude below N/2.

    Every pair of sites i < j derives a number r(i, j), uniform modulo N, for each plaintext. Site i sends

        m(i) + Σ r(i, j) over j > i  −  Σ r(j, i) over j < i   (mod N).

    Each r is added once and subtracted once, so the sum is that of the m. Whoever lacks one of a site's pair keys sees
    a uniform number in its place, even with the whole decryption key. After Bonawitz et al., Practical secure
    aggregation for privacy-preserving machine learning, 2017, without its recovery from drop-outs.

    `pair_keys` has the key that this site shares with each other site. A key must serve one set of plaintexts only.
    """
    if not pair_keys:
        raise ValueError("masks take at least two sites")
    results, half = [], modulus // 2
    for index, plaintext in enumerate(plaintexts):
        total = plaintext
        for peer, key in pair_keys.items():
            mask = Prg(derive(key, f"plaintext {index}")).below(modulus)
            total += mask if me < peer else -mask
        results.append((total + half) % modulus - half)
    return results
