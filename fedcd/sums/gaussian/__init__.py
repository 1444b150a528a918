"""A site's half of the additive model: its columns, and their second moments."""
