"""A site's side of a follow-up."""
