"""Differentially private statistics under threshold Paillier."""
