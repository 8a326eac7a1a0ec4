"""Training the papers' recognisers."""
