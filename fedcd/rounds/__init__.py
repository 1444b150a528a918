"""Drive a plan round by round: shared rounds, masks, retries and checkpoints."""
