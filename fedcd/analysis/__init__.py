"""What is worked out around a search: parameters, resampling and validation."""
