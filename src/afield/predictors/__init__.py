"""Fitted classifiers as frozen arrays, and how to score rows with them."""
