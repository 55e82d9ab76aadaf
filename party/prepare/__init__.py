"""What a steward does alone before a release: `draft` and `check`."""
