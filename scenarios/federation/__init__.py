"""A whole federation on this machine, one process for each member."""
