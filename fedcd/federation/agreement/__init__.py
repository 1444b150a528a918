"""The set-up rounds, in which the sites agree on columns, levels and bins."""
