"""Exact bounds on the past and the future that a model hears."""
