"""A blend of unlike models of the source. Each fails on a new domain in its own way, so their mean fails less."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize

from afield.arrays import Array, Matrix
from afield.learners.calibration import fit_slope, log_loss, spread
from afield.learners.parallel import in_parallel
from afield.learners.sampling import domain_folds, sample_source
from afield.learners.scaling import fit_plain_scaling, fit_round_scaling
from afield.learners.source.members import (
    LANDMARKS,
    Lesson,
    Member,
    kernel_ridge,
    logistic,
    naive_bayes,
    nearest_exemplars,
)
from afield.learners.source.tuning import USUAL_C, choose_C
from afield.numerics.matrices import is_sparse, log_softmax
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.foreign import IMPOSSIBLE
from afield.predictors.scaled import Scaling
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem
from afield.problem.rows import is_histogram

SAMPLE_ROWS = 8000
# Kernel widths, for rows whose mean squared length is 1. Few columns leave room for a narrower one still.
NARROW, WIDE = 0.5, 2.0
# Classes are weighted equally, but no row counts for more than this many.
MOST_CLASS_WEIGHT = 10.0
# Held-out domains understate a model that learns from them all, so logits keep this share of logistic regression's.
LEAST_SPREAD = 0.9
# The next domain will not be like those held out, so however many their rows, they count as this many.
HELD_OUT_SAY = 100
# A held-out log loss must be under this share of another's to count as better.
BETTER = 0.995
CARRIES_OVER = 0.98  # the same, against chance


@dataclass(frozen=True, eq=False)
class SourceBlend:
    predictor: Predictor  # its scores are logits for a new domain with the sources' class shares
    members: tuple[str, ...]

    @property
    def summary(self) -> str:
        if len(self.members) == 1:
            return f"The model is {self.members[0]} on the sources, as nothing else did better on held-out domains."
        names = f"{', '.join(self.members[:-1])} and {self.members[-1]}"
        return f"The model blends {names}, fitted on the sources and weighted by how they did on held-out domains."


def fit_source_blend(problem: Problem, keep_source_rows: bool, rng: np.random.Generator) -> SourceBlend:
    """Logistic regression with kernel and exemplar models or, on words, with naive Bayes."""
    sample, shares = sample_source(problem, SAMPLE_ROWS, rng), problem.source_shares
    class_weights = np.minimum(1 / np.maximum(np.count_nonzero(shares) * shares, 1e-9), MOST_CLASS_WEIGHT)
    plain = fit_plain_scaling(sample.source)
    X = plain.apply(sample.source).astype(np.float32, copy=False)
    # On a table logistic regression may stand alone, so there it is worth tuning.
    is_table = not is_sparse(X) and not is_histogram(sample.source)
    chance = np.log(np.count_nonzero(shares))
    for domains in (sample.domains, 0 * sample.domains):
        lesson = Lesson(sample, class_weights, domain_folds(X, sample.labels, domains, rng))
        C = choose_C(X, replace(sample, weights=lesson.weights), lesson.folds) if is_table else USUAL_C
        fits = _others(lesson, plain, X, keep_source_rows, rng)
        fits.insert(0, partial(logistic, lesson, problem, plain, X, C))
        # Sums over remote rows must start from the caller's own thread.
        members = in_parallel(lambda fit: fit(), fits, "Source models", n_jobs=1 if is_remote(problem.source) else -1)
        weights, loss = _weigh(members, lesson)
        # Domains so unlike that nothing carries over cannot rank the members, and then latent ones must.
        if loss < CARRIES_OVER * chance or not domains.any():
            break

    # Logistic regression's spread is no guide where plenty of held-out rows show that nothing was learnt.
    is_memorised = loss >= BETTER * chance and len(sample.labels) >= HELD_OUT_SAY
    if is_table and loss >= BETTER * _weigh(members[:1], lesson)[1]:
        members, weights = members[:1], np.ones(1)  # as good, and it is fast and holds no rows
    elif not is_memorised:
        weights = _weigh(members, lesson, LEAST_SPREAD * spread(members[0].predictor.scores(sample.source)))[0]
    offset = np.where(shares > 0, -np.log(class_weights), IMPOSSIBLE)
    predictor = blended([member.predictor for member in members], weights, offset)
    return SourceBlend(predictor, tuple(dict.fromkeys(member.name for member in members)))


def _others(
    lesson: Lesson, plain: Scaling, X: Matrix, keep_source_rows: bool, rng: np.random.Generator
) -> list[Callable[[], Member]]:
    if is_sparse(X):
        return [partial(naive_bayes, lesson)] if X.min() >= 0 else []
    rounded, weights = fit_round_scaling(lesson.sample.source), lesson.weights
    kernels = ((plain, min(NARROW, X.shape[1] / 16)), (rounded, WIDE))
    if not keep_source_rows:
        return [partial(kernel_ridge, lesson, scaling, width, int(rng.integers(2**32))) for scaling, width in kernels]
    kept = np.sort(rng.choice(len(X), min(len(X), LANDMARKS), replace=False, p=weights / weights.sum()))
    exemplars = partial(nearest_exemplars, lesson, replace(plain, unit_length=True, slack=rounded.slack), kept)
    return [*(partial(kernel_ridge, lesson, scaling, width, kept) for scaling, width in kernels), exemplars]


def _weigh(members: list[Member], lesson: Lesson, least_spread: float = 0.0) -> tuple[Array, float]:
    """The members' weights, and the held-out loss. Votes stay near equal unless the held-out gaps are wide."""
    if not lesson.folds:
        return np.ones(len(members)), np.inf
    held = np.concatenate([rows for _, rows in lesson.folds])
    labels, weights = lesson.sample.labels[held], lesson.weights[held]
    sizes = np.array([spread(member.held_out) for member in members])
    votes = np.stack([member.held_out / size for member, size in zip(members, sizes, strict=True)])
    truth, say = np.eye(votes.shape[2])[labels], (HELD_OUT_SAY * weights / weights.sum())[:, None]

    def objective(logs: Array) -> tuple[float, Array]:
        log_proba, gaps = log_softmax(np.tensordot(np.exp(logs), votes, 1)), logs - logs.mean()
        gradient = np.exp(logs) * np.tensordot(votes, say * (np.exp(log_proba) - truth), 2)
        return gaps @ gaps / 2 - np.vdot(say * truth, log_proba), gradient + gaps

    shares = np.exp(minimize(objective, np.full(len(members), -1.0), jac=True, bounds=[(-8, 3)] * len(members)).x)
    scores = np.tensordot(shares, votes, 1)
    slope = max(fit_slope(scores, labels, weights), least_spread / spread(scores))
    return slope * shares / sizes, log_loss(slope * scores, labels, weights)
