"""What was opened of a view: the facts, each member's record of them, and their check against the published files."""
