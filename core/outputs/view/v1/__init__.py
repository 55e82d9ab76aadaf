"""View algorithm 1. Ledgers and published releases rely on it, so what it offers, opens and writes never changes."""
