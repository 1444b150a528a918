"""The clinic protocol, and the benchmark of graphs and confidences on it."""
