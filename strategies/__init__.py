"""The Flower Strategies, and the ServerApp that picks one from the run config."""
