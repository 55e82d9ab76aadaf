"""What every protocol stands on: its context, the sites' tallies, roll calls and linking."""
