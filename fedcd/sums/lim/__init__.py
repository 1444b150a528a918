"""A site's side of the linear mixed model."""
