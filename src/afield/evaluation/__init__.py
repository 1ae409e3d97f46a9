"""How good a model is, and which method suits the data."""
