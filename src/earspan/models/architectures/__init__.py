"""The recognisers that the papers study."""
