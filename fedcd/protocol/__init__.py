"""Everything that travels between the coordinator and a site."""
