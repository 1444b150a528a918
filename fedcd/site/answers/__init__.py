"""What a site computes for each request: a module for each topic of `fedcd.protocol`."""
