"""`afield.compare`: plan the trials, cut the folds, run the one in the other, and draw conclusions."""
