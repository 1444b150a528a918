"""The experiments of the linear mixed model."""
