"""The release. pyproject.toml states it too, as Flower reads it from there."""

VERSION = "0.2.0"
