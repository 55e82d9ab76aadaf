"""Pages that load and run nothing: their markup and charts."""
