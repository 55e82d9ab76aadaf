"""The kinds of output that a release can have."""
