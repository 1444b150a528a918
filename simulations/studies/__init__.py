"""The studies of Zanga et al. (2025): the simulation grid, and the clinical analyses."""
