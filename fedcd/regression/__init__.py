"""The coordinator's half of regression from sums that were added over the sites."""
