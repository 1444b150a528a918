"""Write a result as files that people and programs read."""
