"""What every layer shares: graphs, the study file, prior knowledge, criteria and errors."""
