"""One self-contained page from a result."""
