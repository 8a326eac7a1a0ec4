"""What users bring: audio, corpora and arrays."""
