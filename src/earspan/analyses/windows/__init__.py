"""Integration windows: design -> responses -> moments -> estimate -> result."""
