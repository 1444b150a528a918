"""Synthetic federations, accuracy metrics and benchmarks."""
