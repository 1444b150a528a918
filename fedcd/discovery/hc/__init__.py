"""Federated hill climbing with missing data (Zanga et al. 2025)."""
