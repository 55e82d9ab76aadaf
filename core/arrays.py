"""Names for what an array holds. The function that takes or returns one says what its axes are."""

import numpy as np
from numpy.typing import NDArray

# Counts, codes, positions and indices, of any width, signed or not.
Ints = NDArray[np.integer]
Floats = NDArray[np.float64]
# Yes or no for each entry.
Mask = NDArray[np.bool_]
# Python strings, which may differ in length.
Labels = NDArray[np.object_]
