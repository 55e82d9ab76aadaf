"""Who is in a federation, and each member's own folder."""
