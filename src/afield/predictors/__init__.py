"""The frozen forms that a fitted model takes: arrays, and how to score rows with them."""
