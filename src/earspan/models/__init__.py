"""The one interface through which analyses see a model."""
