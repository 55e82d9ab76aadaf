"""A toy kind of output, in one folder: a noisy count of each value of one column."""
