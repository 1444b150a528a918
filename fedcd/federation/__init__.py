"""Drive a plan round by round: agreement, shared rounds, masks, retries and checkpoints."""
