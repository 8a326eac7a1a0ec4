"""Integration windows: experiment -> schedule -> stimuli -> moments -> totals -> result."""
