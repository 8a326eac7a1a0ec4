"""What layers put out for whole recordings."""
