"""Logistic regression on a problem's source, with its penalty chosen on held-out domains."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.calibration import fit_slope, log_loss
from afield.learners.source.logistic import as_predictor, fit_logistic, refit_on_all_rows
from afield.predictors.base import Predictor
from afield.predictors.scaled import Scaling, scaled
from afield.problem.problem import Problem
from afield.progress import track

# For rows whose mean squared length is 1.
CANDIDATES = (1.0, 10.0, 100.0, 1000.0)
USUAL_C = 10.0
ROUGH_TOLERANCE = 1e-4


def choose_C(X: Matrix, sample: Problem, folds: list[tuple[Array, Array]]) -> float:
    """The first C past which held-out log loss, at the best slope, stops falling."""
    if not folds:
        return USUAL_C
    held = np.concatenate([rows for _, rows in folds])
    labels = sample.labels[held]
    weights = sample.weights[held]
    best = USUAL_C
    least = np.inf
    fits = None
    for C in track(CANDIDATES, "Choosing C"):
        fits = fit_folds(X, sample.labels, sample.weights, len(sample.classes), C, folds, fits)
        scores = held_out_scores(X, fits, folds)
        loss = log_loss(fit_slope(scores, labels, weights) * scores, labels, weights)
        if loss > 0.995 * least:
            break
        best = C
        least = loss
    return best


def fit_folds(
    X: Matrix,
    labels: Array,
    weights: Array,
    classes: int,
    C: float,
    folds: list[tuple[Array, Array]],
    starts: list[Array] | None = None,
) -> list[Array]:
    return [
        fit_logistic(
            X[rows], labels[rows], weights[rows], classes, C, starts[fold] if starts else None, ROUGH_TOLERANCE
        )
        for fold, (rows, _) in enumerate(folds)
    ]


def held_out_scores(X: Matrix, fits: list[Array], folds: list[tuple[Array, Array]]) -> Array:
    return np.concatenate([as_predictor(fit).score_batch(X[held]) for fit, (_, held) in zip(fits, folds, strict=True)])


def fit_on_source(problem: Problem, sample: Problem, scaling: Scaling, X: Matrix, C: float) -> Predictor:
    """Logistic regression on all source rows. `X` is the sample's rows, scaled."""
    parameters = fit_logistic(X, sample.labels, sample.weights, len(problem.classes), C)
    if len(sample.labels) < len(problem.labels):
        parameters = refit_on_all_rows(problem, scaling, C, parameters, len(sample.labels))
    return scaled(scaling, as_predictor(parameters))
