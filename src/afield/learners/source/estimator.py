"""The source-only estimator."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from afield.learners.base import Learned, Learner
from afield.learners.scaling import fit_scaling
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaled
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class SourceOnlyClassifier(Learner):
    """Logistic regression on the pooled sources. It ignores the target."""

    def __init__(self, C: float = 10.0) -> None:
        self.C = C

    def _learn(self, problem: Problem) -> Learned:
        scaling = fit_scaling(problem.source)
        fitted = LogisticRegression(C=self.C, max_iter=1000)
        fitted.fit(scaling.apply(problem.source), problem.labels, problem.weights)
        weights = np.zeros((problem.source.shape[1], len(problem.classes)))
        intercept = np.full(len(problem.classes), -30.0)
        intercept[fitted.classes_] = 0
        scored = fitted.classes_[-len(fitted.coef_) :]
        weights[:, scored], intercept[scored] = fitted.coef_.T, fitted.intercept_
        return Learned(
            Scaled(scaling, Linear(weights, intercept)), Findings("Logistic regression on the sources alone.")
        )
