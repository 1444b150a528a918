"""Carry a plan to the sites: in this process, on Ray, or across a federation of real sites."""
