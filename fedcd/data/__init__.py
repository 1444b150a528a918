"""A file becomes a table, and a table becomes the values of the study's variables."""
