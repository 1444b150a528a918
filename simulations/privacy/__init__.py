"""What fed-dp costs in accuracy, and what the exact strategies show of single patients."""
