"""Read a site's export, whatever its format, into a table."""
