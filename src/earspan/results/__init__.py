"""What every result can do, and its files."""
