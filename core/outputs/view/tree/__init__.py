"""The one algorithm that chooses cuts. It may change: neither `verify` nor a stopped view depends on it."""
