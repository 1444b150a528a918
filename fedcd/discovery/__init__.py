"""The learning methods, one folder each. They see sums over sites, and never a row."""
