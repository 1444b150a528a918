"""Federated causal discovery with missing data."""
