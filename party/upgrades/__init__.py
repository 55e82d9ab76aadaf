"""Everything at a site that reads what an older fedanon stored."""
