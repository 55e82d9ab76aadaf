"""A follow-up: the classes of an earlier view, with new columns and new persons."""
