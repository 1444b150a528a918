"""The benchmark and the ablation of fed-em: `python -m simulations.em --help`."""
