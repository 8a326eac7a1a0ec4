"""Running a model: the one runner and probe that every analysis uses."""
