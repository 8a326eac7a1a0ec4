"""Error rates of recognisers."""
