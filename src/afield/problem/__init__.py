"""The checked sources, target, groups and totals: all that a learner sees."""
