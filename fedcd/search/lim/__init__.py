"""The search of the linear mixed model (Zeng et al. 2022)."""
