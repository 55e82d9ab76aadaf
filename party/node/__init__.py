"""A site's node: its settings, its policy, and its connection to the coordinator."""
