"""The source-only estimator."""

from typing import ClassVar

import numpy as np

from afield.learners.base import Learned, Learner
from afield.learners.parameters import check_number, generator
from afield.learners.sampling import domain_folds, sample_source
from afield.learners.scaling import fit_plain_scaling
from afield.learners.source.tuning import choose_C, fit_on_source
from afield.problem.findings import Findings
from afield.problem.problem import Problem

TUNING_ROWS = 10_000


class SourceOnlyClassifier(Learner):
    """Logistic regression on the pooled sources. It learns nothing from the target.

    Parameters
    ----------
    C : float, optional
        The inverse of the penalty, on rows scaled to a mean squared length of 1. By default it is chosen on held-out
        source domains.
    random_state : int or None, default=0
        The seed of the sample and the folds on which `C` is chosen.
    histogram : bool, optional
        Whether the columns are counts, pixels or activations in one unit, which keep their proportions. By default
        they are if there are 32 or more, none negative and all of a similar size.

    Attributes
    ----------
    C_ : float
        The `C` that was used.
    histogram_ : bool
        Whether the rows were taken for a histogram.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> SourceOnlyClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    takes_remote_rows: ClassVar[bool] = True

    def __init__(self, C: float | None = None, random_state: int | None = 0, *, histogram: bool | None = None) -> None:
        self.C = C
        self.histogram = histogram
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        if self.C is not None:
            check_number("C", self.C)
        rng = generator(self.random_state)
        sample = sample_source(problem, TUNING_ROWS, rng)
        scaling = fit_plain_scaling(sample.source, sample.histogram)
        X = scaling.apply(sample.source).astype(np.float32, copy=False)
        self.C_ = self.C or choose_C(X, sample, domain_folds(X, sample.labels, sample.domains, rng, sample.people))
        predictor = fit_on_source(problem, sample, scaling, X, self.C_)
        return Learned(predictor, Findings("Logistic regression was fitted on the sources alone."))
