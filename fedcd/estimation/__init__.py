"""Estimate effects from sums. plan.py runs the other modules in turn."""
