"""Fitting the exemplars of one block of rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.exemplars.latent import read_domains
from afield.learners.exemplars.logistic import LogisticLoss
from afield.learners.exemplars.losses import Loss
from afield.learners.exemplars.settings import Settings
from afield.learners.exemplars.solver import solve_alternately, solve_jointly, solve_plain
from afield.learners.exemplars.span import Span, span_of
from afield.learners.exemplars.squared import SquaredLoss
from afield.learners.parallel import in_parallel
from afield.numerics.lbfgs import Minimum, row_dots
from afield.predictors.exemplars import Bank
from afield.problem.findings import LatentDomains

# The plain exemplars need only be rough where they are a starting point.
START_TOL = 1e-2
# A class has collapsed if its exemplars' median likelihood of their own rows falls below this share of the plain one.
COLLAPSE = 0.1
MOST_MAPPED_EXEMPLARS = 1000


@dataclass(frozen=True, eq=False)
class Examples:
    """A block's N rows, ready to fit."""

    X: Matrix
    rows: Array  # positions among the source rows
    labels: Array
    weights: Array
    negative_weights: Array  # `weights`, scaled up to stand for the rows of each class that are not in the block
    is_exemplar: Array
    is_probe: Array  # rows whose left-out scores are wanted
    is_mapped: bool  # whether to read its latent domains


@dataclass(frozen=True)
class Numerics:
    constant: float  # the feature that carries the intercept; 0 for none
    tol: float
    precision: type[np.floating]
    n_jobs: int | None  # for the classes of one block


@dataclass(frozen=True, eq=False)
class ClassFit:
    label: int
    rows: Array  # (n,) the exemplars' positions among the source rows
    weights: Array  # (n, r) on the features, or on the span's pivot rows
    objective: float
    evaluations: int
    has_converged: bool
    probe_scores: Array  # (n, the block's probes)
    has_collapsed: bool
    latent: LatentDomains | None


def fit_block(examples: Examples, settings: Settings, numerics: Numerics) -> tuple[Bank, list[ClassFit]]:
    """The block's classifiers, class after class."""
    span = span_of(examples.X, numerics.constant, numerics.precision)
    work = partial(_fit_class, span, examples, settings, numerics.tol)
    labels = np.unique(examples.labels[examples.is_exemplar]).tolist()
    fits = in_parallel(work, labels, "Fitting exemplars", numerics.n_jobs)
    weights = np.vstack([fit.weights for fit in fits])
    if span.pivots is not None:
        intercepts = numerics.constant**2 * weights.sum(axis=1, dtype=np.float64)
        return Bank(examples.X[span.pivots].astype(numerics.precision, copy=False), weights, intercepts), fits
    return Bank(None, np.ascontiguousarray(weights[:, :-1]), numerics.constant * weights[:, -1]), fits


def _fit_class(span: Span, examples: Examples, settings: Settings, tol: float, label: int) -> ClassFit:
    exemplars = np.flatnonzero(examples.is_exemplar & (examples.labels == label))
    negatives = examples.negative_weights * (examples.labels != label)
    loss = (LogisticLoss if settings.loss == "logistic" else SquaredLoss)(
        span,
        exemplars,
        (settings.C1 * examples.weights[exemplars]).astype(span.rows.dtype),
        (settings.negative_cost(negatives.sum()) * negatives).astype(span.rows.dtype),
    )
    plain, found = _solve(loss, settings, tol)
    before, after = (np.median(loss.as_likelihoods(row_dots(m.argument, loss.positives))) for m in (plain, found))
    weights, rows, latent = found.argument, examples.rows[exemplars], None
    if examples.is_mapped:
        shown = slice(None, None, -(-len(rows) // MOST_MAPPED_EXEMPLARS))
        scores = loss.positives[shown] @ weights[shown].T
        latent = LatentDomains(label, rows[shown], loss.as_likelihoods(scores), read_domains(scores))
    probe_scores = loss.left_out_scores(weights, np.flatnonzero(examples.is_probe))
    if span.pivots is not None:
        weights = span.pivot_coefficients(weights)
    has_collapsed = bool(after < COLLAPSE * before)
    return ClassFit(
        label, rows, weights, found.value, 1 + found.trials, found.converged, probe_scores, has_collapsed, latent
    )


def _solve(loss: Loss, settings: Settings, tol: float) -> tuple[Minimum, Minimum]:
    """The minima of Eq. 2, and from there of Eq. 6."""
    low_rank = settings.low_rank
    plain = solve_plain(loss, tol if low_rank is None or settings.solver == "alternating" else max(tol, START_TOL))
    if low_rank is None:
        return plain, plain
    if settings.solver == "alternating":
        found = solve_alternately(loss, low_rank, plain.argument, tol, settings.max_rounds)
    else:
        found = solve_jointly(loss, low_rank, plain.argument, tol)
    return plain, replace(found, trials=plain.trials + found.trials)
