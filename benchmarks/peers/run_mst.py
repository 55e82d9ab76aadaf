"""MST, as dpmm has it, at ε = 1 and δ = 10⁻⁹ on pooled rows of codes. Writes its rows to the second file."""

import sys

import pandas as pd
from dpmm.pipelines import MSTPipeline

rows = pd.read_csv(sys.argv[1]).astype("category")
domain = {name: {"categories": list(rows[name].cat.categories)} for name in rows}
model = MSTPipeline(epsilon=1.0, delta=1e-9, proc_epsilon=None)
model.fit(rows, domain=domain)
model.generate(n_records=len(rows)).to_csv(sys.argv[2], index=False)
print("null")
