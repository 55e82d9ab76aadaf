"""One row per person across sites."""
