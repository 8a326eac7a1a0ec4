"""All inference, as functions of arrays."""
