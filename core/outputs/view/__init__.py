"""The joint view: top-down partitioning that opens only the winning cuts."""
