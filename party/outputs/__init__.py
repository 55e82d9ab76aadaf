"""A site's side of each kind of output."""
