"""TrGNB: naive Bayes, moved to the target by its totals."""

import numpy as np
from sklearn.utils import Tags

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.calibration import spread
from afield.learners.multistlp.group_targets import pooled_groups
from afield.learners.multistlp.layout import shared_columns
from afield.learners.multistlp.logits import HeldOut, likely_overall_shares, matched_offset
from afield.learners.parameters import check_number, generator
from afield.numerics.counts import CountMatcher
from afield.predictors.linear import Linear
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups

ROUNDS = 10
SWEEPS = 30


class GroupTransferNB(Learner):
    """A stand-in for TrGNB, the transfer naive Bayes with group probabilities of Li, Wu and Xue.

    We had only that paper's abstract, so the whole algorithm is our own. Multinomial naive Bayes is fitted to the
    pooled sources. Ten times over, the target's rows get soft labels that meet their groups' totals, and the model
    is refitted to both. Features must not be negative, as counts and tf-idf are not.

    Parameters
    ----------
    smoothing : added to each class's sum of each feature.
    source_weight : what a source row counts for beside a target row, after the first fit.
    random_state : seeds the choice of the rows and groups held out to calibrate the probabilities.
    """

    needs_target = needs_totals = True

    def __init__(self, *, smoothing: float = 0.1, source_weight: float = 0.1, random_state: int | None = 0) -> None:
        self.smoothing = smoothing
        self.source_weight = source_weight
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        assert problem.target is not None
        assert problem.groups is not None
        check_number("smoothing", self.smoothing)
        check_number("source_weight", self.source_weight, zero=True)
        if min(problem.source.min(), problem.target.min()) < 0:
            raise InputError(
                "Negative values in data: naive Bayes needs features of 0 or more, such as counts or tf-idf. "
                "Use GroupTransferSVM ('tsvm-gp') for others."
            )
        groups = pooled_groups(problem.groups)
        used = shared_columns(problem.source, problem.target)
        target = problem.target[groups.index >= 0]
        shares = likely_overall_shares(groups, problem.source_shares)
        held = HeldOut.draw(len(problem.labels), groups, shares, generator(self.random_state))

        rough = self._log_rates(problem, groups, problem.weights * ~held.source_rows, target, ~held.groups, used)
        scores = target @ rough
        # The size of the scores follows the features' units, so the guess must too.
        guess = 1 / max(spread(scores), 1e-6)
        self.slope_ = held.slope(problem.source @ rough, problem.labels, problem.weights, scores, guess)
        weights = self.slope_ * self._log_rates(problem, groups, problem.weights, target, held.groups | True, used)
        predictor = Linear(weights, matched_offset(target @ weights, shares, "shares"))
        return Learned(predictor, Findings("Naive Bayes on the pooled sources, refitted to the target's totals."))

    def _log_rates(
        self, problem: Problem, groups: Groups, weights: Array, target: Matrix, seen: Array, used: Array
    ) -> Array:
        """(features, k) log rates, learned from the groups in the mask `seen` and the columns in `used`."""
        matcher, rows = _matcher(groups, seen)
        target = target[rows]
        source_sums = problem.source.T @ (np.eye(len(problem.classes))[problem.labels] * weights[:, None])
        sums = source_sums
        for _ in range(ROUNDS):
            soft = matcher.match(target @ _log_shares(sums + self.smoothing, used), SWEEPS)
            sums = self.source_weight * source_sums + target.T @ soft
        return _log_shares(sums + self.smoothing, used)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        # Like scikit-learn's own multinomial naive Bayes, it does poorly on that library's Gaussian test blobs.
        tags.classifier_tags.poor_score = True
        return tags


def _matcher(groups: Groups, seen: Array) -> tuple[CountMatcher, Array]:
    """A matcher for the groups in the mask, and the mask of their rows among the grouped ones."""
    index = groups.index[groups.index >= 0]
    rows = seen[index]
    return CountMatcher((np.cumsum(seen) - 1)[index[rows]], groups.counts[seen], groups.variance[seen]), rows


def _log_shares(sums: Array, used: Array) -> Array:
    return np.where(used[:, None], np.log(sums / np.maximum(sums[used].sum(axis=0), 1e-300)), 0)
