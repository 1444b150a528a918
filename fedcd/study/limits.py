"""Sizes beyond which fedcd refuses to work. docs/data.md states them for users."""

MAX_VARIABLES = 2_000
MAX_COLUMNS = 20_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_LEVELS = 200
MAX_TABLE_CELLS = 1_000_000
MAX_BATCH_QUERIES = 1_000_000
MAX_BATCH_CELLS = 16_000_000

DEFAULT_BINS = 3

MAX_NUMERIC_LEVELS = 15
"""An undeclared column with more different numbers than this is a measurement, not a code."""

MAX_ROUND_SUMS = 24_000_000
"""The most numbers that a site sends in one round."""
MAX_ROUND_PARTS = 500
"""The most requests that share one round."""

DEFAULT_DELTA = 1e-6
LEAST_EPSILON, MOST_EPSILON = 0.01, 1000
MOST_DELTA = 0.01
