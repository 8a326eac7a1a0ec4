"""Finding, reading and sampling audio."""
