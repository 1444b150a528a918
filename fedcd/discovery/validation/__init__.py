"""Resampling and cross-validation around a search."""
