"""What a site must never forget: its ledger of views, budget, approvals and audit log."""
