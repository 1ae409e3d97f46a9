"""A blend of unlike models of the source. Each fails on a new domain in its own way, so their mean fails less."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.calibration import fit_slope, spread
from afield.learners.parallel import in_parallel
from afield.learners.sampling import domain_folds, sample_source
from afield.learners.scaling import fit_plain_scaling, fit_round_scaling
from afield.learners.source.tuning import USUAL_C, fit_folds, fit_on_source, held_out_scores
from afield.numerics.cholesky import factor, invert_factor, ridge_weights
from afield.numerics.kernels import draw_frequencies, random_features, rbf
from afield.numerics.matrices import is_sparse, squared_norms
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.exemplars import Bank, Exemplars
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.partitions import is_remote
from afield.problem.problem import Problem

SAMPLE_ROWS = 8000
LANDMARKS = 1000
KERNEL_RIDGE = 0.2
# Kernel widths, for rows whose mean squared length is 1.
NARROW, WIDE = 0.5, 2.0
# Classes are weighted equally, but no row counts for more than this many.
MOST_CLASS_WEIGHT = 10.0
# Held-out domains understate a model that learns from them all, so logits keep this share of logistic regression's.
LEAST_SPREAD = 0.8
TOP_EXEMPLARS = 5


@dataclass(frozen=True, eq=False)
class SourceBlend:
    predictor: Predictor  # its scores are logits for a new domain
    shares: Array  # (k,) the class shares that it expects there
    members: tuple[str, ...]

    @property
    def summary(self) -> str:
        names = " and ".join(filter(None, [", ".join(self.members[:-1]), self.members[-1]]))
        return f"The model blends {names}, fitted on the sources and weighted by how they did on held-out domains."


@dataclass(frozen=True, eq=False)
class _Member:
    name: str
    predictor: Predictor
    held_out: Array  # scores of the folds' held-out rows, in their order


@dataclass(frozen=True, eq=False)
class _Lesson:
    """The sample that the members learn from."""

    sample: Problem
    class_weights: Array
    folds: list[tuple[Array, Array]]

    @property
    def weights(self) -> Array:
        return self.sample.weights * self.class_weights[self.sample.labels]

    @property
    def one_hot(self) -> Array:
        return np.eye(len(self.class_weights), dtype=np.float32)[self.sample.labels]


def fit_source_blend(problem: Problem, keep_source_rows: bool, rng: np.random.Generator) -> SourceBlend:
    """Logistic regression with two kernel models or, on words, with naive Bayes; weighted on held-out domains."""
    sample, shares = sample_source(problem, SAMPLE_ROWS, rng), problem.source_shares
    class_weights = np.minimum(1 / np.maximum(np.count_nonzero(shares) * shares, 1e-9), MOST_CLASS_WEIGHT)
    plain = fit_plain_scaling(sample.source)
    X = plain.apply(sample.source).astype(np.float32, copy=False)
    lesson = _Lesson(sample, class_weights, domain_folds(X, sample.labels, sample.domains, rng))

    fits: list[Callable[[], _Member]] = [partial(_logistic, lesson, problem, plain, X)]
    if not is_sparse(X):
        rounded, weights = fit_round_scaling(sample.source), lesson.weights
        kept = np.sort(rng.choice(len(X), min(len(X), LANDMARKS), replace=False, p=weights / weights.sum()))
        for scaling, width in ((plain, NARROW), (rounded, WIDE)):
            basis = kept if keep_source_rows else int(rng.integers(2**32))
            fits.append(partial(_kernel_ridge, lesson, scaling, width, basis))
        if keep_source_rows:
            fits.append(
                partial(_nearest_exemplars, lesson, replace(plain, unit_length=True, slack=rounded.slack), kept)
            )
    elif X.min() >= 0:
        fits.append(partial(_naive_bayes, lesson))
    # Sums over remote rows must start from the caller's own thread.
    members = in_parallel(lambda fit: fit(), fits, "Source models", n_jobs=1 if is_remote(problem.source) else -1)

    expected = expected_shares(problem)
    offset = np.log(expected + 1e-12) - np.log(np.where(shares > 0, shares * class_weights, 1))
    least_spread = LEAST_SPREAD * spread(members[0].predictor.scores(sample.source))
    predictor = blended([member.predictor for member in members], _weigh(members, lesson, least_spread), offset)
    return SourceBlend(predictor, expected, tuple(dict.fromkeys(member.name for member in members)))


def expected_shares(problem: Problem) -> Array:
    """The class shares to expect of a new domain: the sources', nearer to equal the more they vary between them."""
    pooled, domains = problem.source_shares, len(problem.domain_names)
    counts = np.bincount(problem.domains * len(pooled) + problem.labels, minlength=domains * len(pooled))
    # Twenty rows at the pooled shares keep a small domain's chance variation from counting.
    logs = np.log((counts.reshape(domains, -1) + 20 * pooled)[:, pooled > 0])
    logs -= logs.mean(axis=1, keepdims=True)
    variation = 4 * logs.var(axis=0, ddof=1).mean() if domains > 1 else 0.0
    tempered = pooled ** (1 / (1 + variation))
    return tempered / tempered.sum()


def _weigh(members: list[_Member], lesson: _Lesson, least_spread: float) -> Array:
    """Each member's weight: halfway between an equal vote and the confidence that its held-out scores earn."""
    if not lesson.folds:
        return np.ones(len(members))
    held = np.concatenate([rows for _, rows in lesson.folds])
    labels, weights = lesson.sample.labels[held], lesson.weights[held]
    sizes = np.array([spread(member.held_out) for member in members])
    earned = sizes * [fit_slope(member.held_out, labels, weights) for member in members]
    votes = (earned + earned.mean()) / sizes
    scores = np.tensordot(votes, [member.held_out for member in members], 1)
    return votes * max(fit_slope(scores, labels, weights), least_spread / spread(scores))


def _member(name: str, lesson: _Lesson, predictor: Predictor, score: Callable[[Array, Array], Array]) -> _Member:
    """`score(training rows, held-out rows)` scores the latter by a model of the former."""
    parts = [score(*fold) for fold in lesson.folds]
    return _Member(name, predictor, np.concatenate(parts) if parts else np.empty(0))


def _logistic(lesson: _Lesson, problem: Problem, scaling: Scaling, X: Matrix) -> _Member:
    classes, labels, weights = len(lesson.class_weights), lesson.sample.labels, lesson.weights

    def score(rows: Array, held: Array) -> Array:
        folds = [(rows, held)]
        return held_out_scores(X, fit_folds(X, labels, weights, classes, USUAL_C, folds), folds)

    predictor = fit_on_source(problem, lesson.sample, scaling, X, USUAL_C, lesson.class_weights)
    return _member("logistic regression", lesson, predictor, score)


def _naive_bayes(lesson: _Lesson) -> _Member:
    X, counted = lesson.sample.source, lesson.one_hot * lesson.weights[:, None]
    size = np.sqrt(np.square(X.data).sum() / X.shape[0]) or 1.0

    def model(rows: Array | slice) -> Linear:
        counts = X[rows].T @ counted[rows] / size + 1
        return Linear(np.log(counts / counts.sum(axis=0)) / size, np.zeros(counted.shape[1]))

    return _member("naive Bayes", lesson, model(slice(None)), lambda rows, held: model(rows).score_batch(X[held]))


def _kernel_ridge(lesson: _Lesson, scaling: Scaling, width: float, basis: Array | int) -> _Member:
    """`basis` is the landmarks' positions, or else the seed of random features."""
    X = scaling.apply(lesson.sample.source).astype(np.float32, copy=False)
    Y, weights = lesson.one_hot - 1 / len(lesson.class_weights), lesson.weights
    if isinstance(basis, int):
        frequencies = draw_frequencies(X.shape[1], LANDMARKS, width, np.random.default_rng(basis))
        features = random_features(X, frequencies)
    else:
        whitening = invert_factor(factor(rbf(X[basis], X[basis], width), 1e-3)).T
        features = rbf(X, X[basis], width) @ whitening

    def score(rows: Array, held: Array) -> Array:
        return features[held] @ ridge_weights(features[rows], Y[rows], weights[rows], KERNEL_RIDGE)

    W, zero = ridge_weights(features, Y, weights, KERNEL_RIDGE).astype(np.float64), np.zeros(Y.shape[1])
    if isinstance(basis, int):
        inner: Predictor = RandomFeatures(frequencies, W, zero)
    else:
        inner = Kernel(X[basis], width, whitening @ W, zero, (SOURCE_ROWS,))
    return _member("kernel ridge regression", lesson, Scaled(scaling, inner), score)


def _nearest_exemplars(lesson: _Lesson, scaling: Scaling, kept: Array) -> _Member:
    """Each class scores by its few nearest rows, which holds up far from the source, where smooth models do not."""
    X, labels = scaling.apply(lesson.sample.source).astype(np.float32, copy=False), lesson.sample.labels

    def model(rows: Array) -> Exemplars:
        members = tuple(np.flatnonzero(labels[rows] == label) for label in range(len(lesson.class_weights)))
        bank = Bank(None, X[rows], -squared_norms(X[rows]) / 2)
        return Exemplars((bank,), members, np.zeros(len(rows)), TOP_EXEMPLARS, is_logistic=False)

    def score(rows: Array, held: Array) -> Array:
        shared = np.intersect1d(rows, kept)
        return model(shared if len(shared) else rows[:LANDMARKS]).score_batch(X[held])

    return _member("nearest exemplars", lesson, Scaled(scaling, model(kept)), score)
