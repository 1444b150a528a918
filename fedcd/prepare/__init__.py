"""Turn a table into the agreed codes, and screen out the columns that identify patients."""
