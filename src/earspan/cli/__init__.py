"""Arguments in, one library call, files out."""
