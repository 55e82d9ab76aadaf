"""The match keys of a tree that version 0.2.0 grew. Its follow-ups must link the rows just as they were linked then.

That version sent no key that repeated at a site, and it had no more keys than there are now.
"""

import numpy as np
from numpy.typing import NDArray


def as_sent_then(hashes: NDArray[np.uint64], keys: int) -> NDArray[np.uint64]:
    """From the stored hashes of the rows that were offered. `keys` is how many the release has today."""
    sent = np.zeros((len(hashes), keys), np.uint64)
    for stored, column in zip(hashes.T, sent.T, strict=False):
        _, index, counts = np.unique(stored, return_inverse=True, return_counts=True)
        column[:] = stored * (counts[index] == 1)
    return sent
