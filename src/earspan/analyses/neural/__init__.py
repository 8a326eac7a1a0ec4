"""Integration windows of noisy responses, such as recordings from brains."""
