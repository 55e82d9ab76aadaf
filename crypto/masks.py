"""Masks that hide each site's plaintexts and cancel in the sum over all sites.

Every pair of sites i < j derives a number r(i, j), uniform modulo N, for each plaintext. Site i sends

    m(i) + Σ r(i, j) over j > i  −  Σ r(j, i) over j < i   (mod N).

Each r is added once and subtracted once, so the sum is that of the m. Whoever lacks one of a site's pair keys sees a
uniform number in its place, even with the whole decryption key. After Bonawitz et al., Practical secure aggregation
for privacy-preserving machine learning, 2017, without its recovery from drop-outs.
"""

from collections.abc import Mapping, Sequence

from fedanon.crypto.prg import Prg, derive


def masked(plaintexts: Sequence[int], modulus: int, me: str, pair_keys: Mapping[str, bytes]) -> list[int]:
    """The plaintexts under their masks, as signed numbers of magnitude below N/2.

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
