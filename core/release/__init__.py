"""A release as a whole: loading it, its plan, making it, its report, and verifying it."""
