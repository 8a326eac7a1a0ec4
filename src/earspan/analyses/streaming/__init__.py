"""The look-ahead and history that a model needs, found by cutting its input."""
