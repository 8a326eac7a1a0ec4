"""Recordings with their transcripts and alignments."""
