"""Set up, rehearse and use a federation of real sites."""
