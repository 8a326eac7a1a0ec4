"""Explaining attention with decision trees."""
