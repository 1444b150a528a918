"""What every layer shares: the study file, settings, notices, errors and graphs."""
