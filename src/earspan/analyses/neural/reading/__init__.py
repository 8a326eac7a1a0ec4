"""What laboratories store, read as sequences and the responses to them."""
