"""Federated structural EM with a search over orders of the variables."""
