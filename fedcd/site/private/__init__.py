"""How a site answers under differential privacy. docs/fed-dp.md states the guarantee."""
