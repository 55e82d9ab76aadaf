"""What a site must never forget: its ledger of views, budget, desk and audit log."""
