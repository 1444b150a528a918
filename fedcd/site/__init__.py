"""The only code that touches rows."""
