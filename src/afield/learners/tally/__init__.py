"""Tally: self-training on held-out scores, held to the groups' totals."""
