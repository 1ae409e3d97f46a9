"""Logistic regression on the sources alone: the opponent."""
