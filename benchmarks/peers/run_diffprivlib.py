"""diffprivlib's logistic regression at ε = 1 on pooled rows. Prints the coefficients of 50 fits at each strength C."""

import json
import sys

import numpy as np
from diffprivlib.models import LogisticRegression

table = np.loadtxt(sys.argv[1])
design, events = table[:, :-1], table[:, -1]
norm = np.linalg.norm(design, axis=1).max()
fits = [
    [LogisticRegression(epsilon=1, data_norm=norm, C=strength).fit(design, events).coef_[0].tolist() for _ in range(50)]
    for strength in (0.01, 0.03, 0.1, 0.3, 1, 3)
]
print(json.dumps(fits))
