"""Carry requests to the sites and their answers back."""
