"""Turn the numeric loops into machine code, once for each machine."""
