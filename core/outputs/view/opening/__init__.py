"""The questions that may be asked of the rows, and the secret test of a cut."""
