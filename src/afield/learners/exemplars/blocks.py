"""Dealing the source into blocks of bounded size, fitting one block, and reading its latent domains."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import eigh, qr

from afield.arrays import Array, Matrix
from afield.learners.exemplars.losses import LogisticLoss, Loss, Span, SquaredLoss, span_of
from afield.learners.exemplars.settings import Settings
from afield.learners.exemplars.solver import solve_alternately, solve_jointly, solve_plain
from afield.learners.parallel import in_parallel
from afield.numerics.lbfgs import Minimum, row_dots
from afield.numerics.matrices import unit_rows
from afield.predictors.exemplars import Bank
from afield.problem.findings import LatentDomains

# The plain exemplars need only be rough where they are a starting point.
START_TOL = 1e-2
# A class has collapsed if its exemplars' median likelihood of their own rows falls below this share of the plain one.
COLLAPSE = 0.1
MOST_CLUSTERED_EXEMPLARS = 1000
MOST_DOMAINS = 8
FEWEST_ROWS_A_DOMAIN = 4


@dataclass(frozen=True, eq=False)
class Block:
    """Rows on which Eq. 6 is solved on its own. Each is a negative for the other classes' exemplars."""

    rows: Array  # ascending positions among the source rows
    is_exemplar: Array  # False on rows of a rare class that are exemplars in another block


def deal_blocks(chosen: list[Array], block_rows: int) -> list[Block]:
    """Deal each class's chosen rows into blocks of about `block_rows`, each of which sees every class."""
    count = min(-(-sum(map(len, chosen)) // block_rows), max(map(len, chosen)))
    fewest = max(1, block_rows // (10 * len(chosen)))
    blocks = []
    for index in range(count):
        own = [rows[index::count] for rows in chosen]
        borrowed = [np.roll(rows, -index * fewest)[:fewest] for rows in chosen if len(rows) < fewest * count]
        rows = np.unique(np.concatenate(own + borrowed))
        blocks.append(Block(rows, np.isin(rows, np.concatenate(own))))
    return blocks


@dataclass(frozen=True, eq=False)
class BlockRows:
    """A block's N rows, ready to fit."""

    X: Matrix
    rows: Array  # positions among the source rows
    labels: Array
    weights: Array
    negative_weights: Array  # `weights`, scaled up to stand for the rows of each class that are not in the block
    is_exemplar: Array
    is_left_out: Array  # rows to score as if they had been left out, for calibration
    has_latent_domains: bool  # they are read from one block only


@dataclass(frozen=True)
class SolverOptions:
    constant: float  # the feature that carries the intercept; 0 for none
    tol: float
    precision: type[np.floating]
    n_jobs: int | None  # for the classes of one block


@dataclass(frozen=True, eq=False)
class ClassFit:
    """One class's n exemplars in one block."""

    label: int
    rows: Array  # (n,) the exemplars' positions among the source rows
    weights: Array  # (n, r) on the features, or on the span's pivot rows
    objective: float
    evaluations: int
    has_converged: bool
    left_out_scores: Array  # (n, the rows marked `is_left_out`)
    has_collapsed: bool
    latent: LatentDomains | None


def fit_block(block: BlockRows, settings: Settings, options: SolverOptions) -> tuple[Bank, list[ClassFit]]:
    """The block's classifiers, class after class."""
    span = span_of(block.X, options.constant, options.precision)
    work = partial(_fit_class, span, block, settings, options.tol)
    labels = np.unique(block.labels[block.is_exemplar]).tolist()
    fits = in_parallel(work, labels, "Fitting exemplars", options.n_jobs)
    weights = np.vstack([fit.weights for fit in fits])
    if span.pivots is not None:
        intercepts = options.constant**2 * weights.sum(axis=1, dtype=np.float64)
        return Bank(block.X[span.pivots].astype(options.precision, copy=False), weights, intercepts), fits
    return Bank(None, np.ascontiguousarray(weights[:, :-1]), options.constant * weights[:, -1]), fits


def _fit_class(span: Span, block: BlockRows, settings: Settings, tol: float, label: int) -> ClassFit:
    exemplars = np.flatnonzero(block.is_exemplar & (block.labels == label))
    negatives = block.negative_weights * (block.labels != label)
    loss = (LogisticLoss if settings.loss == "logistic" else SquaredLoss)(
        span,
        exemplars,
        (settings.C1 * block.weights[exemplars]).astype(span.rows.dtype),
        (settings.negative_cost(negatives.sum()) * negatives).astype(span.rows.dtype),
    )
    plain, found = _solve(loss, settings, tol)
    has_collapsed = _own_likelihood(loss, found) < COLLAPSE * _own_likelihood(loss, plain)
    weights = found.argument
    rows = block.rows[exemplars]
    latent = None
    if block.has_latent_domains:
        shown = slice(None, None, -(-len(rows) // MOST_CLUSTERED_EXEMPLARS))
        scores = loss.positives[shown] @ weights[shown].T
        latent = LatentDomains(label, rows[shown], loss.as_likelihoods(scores), read_domains(scores))
    left_out_scores = loss.left_out_scores(weights, np.flatnonzero(block.is_left_out))
    if span.pivots is not None:
        weights = span.pivot_coefficients(weights)
    return ClassFit(
        label, rows, weights, found.value, 1 + found.trials, found.converged, left_out_scores, has_collapsed, latent
    )


def _own_likelihood(loss: Loss, found: Minimum) -> float:
    """The median of the exemplars' likelihoods of their own rows."""
    return float(np.median(loss.as_likelihoods(row_dots(found.argument, loss.positives))))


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


def read_domains(scores: Array) -> Array:
    """Each exemplar's latent domain, numbered from the largest, by spectral clustering.

    `scores` is the (n, n) likelihood matrix before the sigmoid, which would flatten it. Two rows are linked if the
    same exemplars favour them. The widest gap in the spectrum gives the number of domains, which may be one, and
    pivoted QR picks a typical row of each.
    """
    count = len(scores)
    most = min(MOST_DOMAINS, count // FEWEST_ROWS_A_DOMAIN)
    if most < 2:
        return np.zeros(count, dtype=int)
    profiles = scores - scores.mean(axis=0)
    profiles = unit_rows(profiles - profiles.mean(axis=1, keepdims=True))
    links = np.maximum(profiles @ profiles.T, 0)
    np.fill_diagonal(links, 0)
    # A faint link between all pairs keeps a stray exemplar from being a domain of its own.
    links += 0.1 * links.mean() + 1e-20
    scales = links.sum(axis=1) ** -0.5
    values, vectors = eigh(links * scales * scales[:, None], subset_by_index=(count - most - 1, count - 1))
    vectors = vectors[:, -1 - int(np.diff(values)[::-1].argmax()) :]
    typical = qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    domains = np.linalg.solve(vectors[typical].T, vectors.T).argmax(axis=0)
    return np.argsort(np.argsort(-np.bincount(domains), kind="stable"))[domains]
