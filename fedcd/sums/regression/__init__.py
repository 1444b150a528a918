"""A site's half of regression from sums, shared by fed-lim and the estimates of effects."""
