"""The benchmark of `fedcd effect`: coverage on simulated studies, and answers on real ones."""
