"""The public state of a view in the making."""
