"""What every protocol stands on: its context, the security models, roll calls and linking."""
