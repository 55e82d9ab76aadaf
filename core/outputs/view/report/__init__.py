"""The view's sections of the report."""
