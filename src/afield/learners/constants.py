"""Every tuned constant of `auto`: the source blend's, then tally's.

`benchmarks/ablation.py` changes each in turn and prints what that costs; docs/performance.md has its table. A pair
gives the ends of a ramp, along which a step comes in gradually. Code reads these as `constants.NAME`, so that the
benchmark can set them.
"""

from typing import Any

# The source blend: which rows are a table.
MANY_NUMBERS = 32  # from this many, numbers that give clear classes are taken for measures of one thing
TABLE_SKILL = (0.6, 0.75)  # of logistic regression; past it, a table's classes count as clear
FEATURE_SKILL = (0.05, 0.2)  # of the blend, the same for words and measures, where weak features add up

# Its members.
TABLE_SOURCE_ROWS = 40_000
FEATURE_SOURCE_ROWS = 8_000
SOURCE_TREES: dict[str, Any] = {
    "rounds": 150,
    "learning_rate": 0.25,
    "num_leaves": 12,
    "lambda_l2": 10,
    "extra_trees": True,  # random thresholds make smoother trees, which carry over better
    "feature_fraction_bynode": 0.7,
}
FINISHING_TREES: dict[str, Any] = {
    "rounds": 12,
    "learning_rate": 0.25,
    "num_leaves": 8,
    "lambda_l2": 30,
    "extra_trees": True,
}
KNOTS = 7
RAMP_SIZE = 0.6  # beside a number's line
BLANKS_BY_DOMAIN = (0.03, 0.1)  # the variance of a column's blanks between domains; past it, they say nothing
KERNEL_RIDGE = 0.2
KERNEL_WIDTHS = (0.5, 2.0)  # for rows whose mean squared length is 1

# Their weights.
LATENT_HALVINGS = 4
TREE_SHARE = 4.0  # of the prior on a table, where logistic regression has 1
TREE_ROWS = 500  # with this many source rows, that is halved
ADDITIVE_SHARE = 1.7
HELD_OUT_ROWS = 100  # the next domain will differ again, so all held-out rows count as this many
TABLE_SCALE_DEVIATION = 0.15  # the deviation of the log of the weights' sum
FEATURE_SCALE_DEVIATION = 0.5

# The user's own model, and the target's labels.
SLOPE_PRIOR = ((0.6, -0.1, 0.1), (0.4, -0.3, 0.9))  # weight, mean and deviation of the log slope: calibrated, or not
ECOLOGICAL_BIAS = (0.25, 0.5)  # the mean and deviation of its error, when it is judged by real groups
SHIFT_CHANCE = 4.0  # the chi-square, past its degrees of freedom, at which labels begin to move the class shares
LABEL_INTERCEPT = 0.15  # the deviation of what their regression may add to that
SUPERVISED_LABELS = (200, 1000)  # a model of the labelled rows begins to count, and counts as much as the base

# Regression on the totals.
CHANCE_SHARE = (0.7, 0.9)  # of the spread of the groups' features; past it, they are as good as random
CORRECTION_DEVIATION = 0.1
CORRECTION_GROWTH = 0.45  # added to that, times the base's squared spread
BASE_SLOPE_DEVIATION = 0.1
GROUP_EFFECT = 0.2  # the deviation that even groups as good as random are allowed
SCALE_PULL = 2.0  # how firmly the correction's deviations resist the marginal likelihood
EFFECT_PULL = 0.3  # and the groups'
CORRECTION_RAMP_SIZE = 1.5
LEAF_TREES: dict[str, Any] = {
    "rounds": 36,  # shared among the classes
    "learning_rate": 0.3,
    "num_leaves": 12,
    "extra_trees": True,
    "feature_fraction_bynode": 0.7,
}
DIRECTION_POWER = 0.5  # how closely the prior among the classes follows the base's variance

# The same, with no source and no base.
FLAT_DEVIATION = 0.7
FLAT_KNOTS = 13
RELEVANCE_STEPS = 2
LEAST_RELEVANCE = 0.1  # of a column, where the mean is 1
FLAT_TRUST = 0.4  # the regression's weight on real groups; trees on their totals have the rest
TOTALS_TREES: dict[str, Any] = {
    "rounds": 60,
    "learning_rate": 0.1,
    "num_leaves": 6,
    "lambda_l2": 100,
    "min_sum_hessian_in_leaf": 0,
    "extra_trees": True,
    "feature_fraction_bynode": 0.5,
}
TOTALS_TREES_EFFECT = 0.4  # the deviation of the groups' own effects that they allow for
TOTALS_TREES_CURVATURE = 3.0

# Self-training.
BASE_ROWS = 30  # the base is worth this many target rows of each class
WRONG_BASE = (0.85, 0.95)  # its correlation with the corrected logits; below it, the totals judge what is clear
TARGET_SKILL = (0.3, 0.5)  # that the corrected logits imply; past it, they say that the classes are
SELF_TRAINING_ROUNDS = 22  # fewer as the base is worth more, since a small target drifts
SHARPNESS = 2.5  # the spread of the logits that become labels
NOISE_DISCOUNT = 4.0  # sharpened logits are too sure, so noisy counts get more say than their variance gives
RIDGE = (0.1, 0.5)  # on dense rows, and on words
NO_SOURCE_RIDGE = 1.5  # on words, where every label is a noisy one
ANCHOR = (0.4, 1.0)  # the base's weight in a small target's model, likewise
SOURCE_WEIGHT = 0.3  # of a source row beside a target row
NEIGHBOURS = 8
UNEXPLAINED = (0.008, 0.02)  # the labels' variance left between groups; past it, they have effects of their own
KEPT_ORDER = (0.45, 0.75)  # the correlation within groups with the first labels; below it, those are overturned
BASE_SHARE = (0.15, 0.575)  # of the prior on the final logits, for a large target and a tiny one

# Rows alone.
EXPLAINED = (0.75, 0.95)  # the part of the target's move that a pure change of class shares must explain
LEFT_BY_CHANCE = (3.0, 6.0)  # and what it may leave, as a multiple of chance
MISFIT = (0.01, 0.1)  # the sureness lost by holding to the source's shares; past it, they have plainly changed
FREEDOM = 0.85  # how far the shares follow the predictions otherwise
AGREEMENT = (0.25, 0.5)  # between neighbours' labels; below it they follow no clusters, and have only drifted
START_AGREEMENT = (0.15, 0.35)  # the same for the base's predictions, before neighbours get a vote

# What the features predict of the group effects.
EFFECT_GAIN = 16.0  # on their variance, as the trees shrink them again
CORRECTION_GAIN = 10.0
EFFECT_TREES: dict[str, Any] = {"rounds": 35, "learning_rate": 0.5, "lambda_l2": 30}
RANKING_LOSS = 0.005  # the most AUC within groups that this may cost
