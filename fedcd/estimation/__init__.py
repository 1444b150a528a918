"""Describe patients, fit regressions and estimate effects, all on one imputation and from sums."""
