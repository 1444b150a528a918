"""Searches over graphs. They do no I/O and see no rows."""
