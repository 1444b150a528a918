"""What a run has learned, and the questions that it can answer."""
