"""From a source's cells to tables of codes."""
