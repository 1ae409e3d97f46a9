"""TrGNB: naive Bayes, moved to the target by its totals."""

import numpy as np
from sklearn.utils import Tags

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.calibration import spread
from afield.learners.multistlp.calibration import HeldOut, likely_overall_shares, matched_offset, pooled_groups
from afield.learners.multistlp.spaces import shared_columns
from afield.learners.parameters import check_number, generator
from afield.numerics.counts import CountMatcher
from afield.predictors.linear import Linear
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups

REFITS = 10
SOFT_LABEL_SWEEPS = 30


class GroupTransferNB(Learner):
    """A stand-in for TrGNB, the transfer naive Bayes with group probabilities of Li, Wu and Xue.

    We had only that paper's abstract, so the whole algorithm is our own. Multinomial naive Bayes is fitted to the
    pooled sources. Ten times over, the target's rows get soft labels that meet their groups' totals, and the model
    is refitted to both. Negative features are refused. Groups of under 10 rows are pooled.

    Parameters
    ----------
    smoothing : float, default=0.1
        Added to each class's sum of each feature.
    source_weight : float, default=0.1
        What a source row counts for beside a target row, after the first fit.
    random_state : int or None, default=0
        Seeds the choice of the rows and groups held out to calibrate the probabilities.

    Attributes
    ----------
    slope_ : float
        The factor that calibrates the log likelihoods.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import GroupTransferNB
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> group = np.where(y, "a", "b")
    >>> group[100:120] = np.where(y[100:120], "b", "a")
    >>> totals = {"a": {0: 10, 1: 40}, "b": {0: 40, 1: 10}}
    >>> model = GroupTransferNB().fit(X, np.where(domain < 0, -1, y), domain, group, totals)
    >>> model.score(X[100:], y[100:]) > 0.9
    True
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
        every_group = np.ones_like(held.groups)
        weights = self.slope_ * self._log_rates(problem, groups, problem.weights, target, every_group, used)
        predictor = Linear(weights, matched_offset(target @ weights, shares, "shares"))
        return Learned(predictor, Findings("Naive Bayes on the pooled sources, refitted to the target's totals."))

    def _log_rates(
        self, problem: Problem, groups: Groups, weights: Array, target: Matrix, seen: Array, used: Array
    ) -> Array:
        """(features, k) log rates, learned from the groups in the mask `seen` and the columns in `used`."""
        index = groups.index[groups.index >= 0]
        rows = seen[index]
        matcher = CountMatcher((np.cumsum(seen) - 1)[index[rows]], groups.counts[seen], groups.variance[seen])
        target = target[rows]
        source_sums = problem.source.T @ (np.eye(len(problem.classes))[problem.labels] * weights[:, None])
        sums = source_sums
        for _ in range(REFITS):
            soft = matcher.match(target @ _log_shares(sums + self.smoothing, used), SOFT_LABEL_SWEEPS)
            sums = self.source_weight * source_sums + target.T @ soft
        return _log_shares(sums + self.smoothing, used)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        # Like scikit-learn's own multinomial naive Bayes, it does poorly on that library's Gaussian test blobs.
        tags.classifier_tags.poor_score = True
        return tags


def _log_shares(sums: Array, used: Array) -> Array:
    return np.where(used[:, None], np.log(sums / np.maximum(sums[used].sum(axis=0), 1e-300)), 0)
