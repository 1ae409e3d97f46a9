"""From what a user has to a fitted model."""
