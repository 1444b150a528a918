"""The noisy statistics of fed-dp."""
