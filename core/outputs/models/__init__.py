"""Joint models: the pooled regression, and a first table, from bounded and blurred sums over all sites."""
