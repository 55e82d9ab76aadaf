"""Synthetic data: two rounds of noisy sums, from which anyone can make rows afterwards."""
