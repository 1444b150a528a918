"""fed-dp: a graph from one noisy release. docs/fed-dp.md explains the method."""
