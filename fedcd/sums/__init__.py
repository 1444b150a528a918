"""What the sites add up: for each statistic, its request, its fields and how a site computes it."""
