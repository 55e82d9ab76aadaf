"""The files and databases that a member keeps, each with a format version."""
