"""view.csv and partition.json: writing them, and reading them back."""
