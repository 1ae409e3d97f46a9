"""From a problem to a calibrated ensemble of exemplar classifiers: preprocess, fit in blocks, weight, calibrate."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize

from afield.arrays import Array, Matrix
from afield.errors import InputError, listing
from afield.learners.calibration import fit_slope
from afield.learners.exemplars.blocks import Block, BlockRows, ClassFit, SolverOptions, deal_blocks, fit_block
from afield.learners.exemplars.settings import Settings
from afield.learners.exemplars.target_weights import exemplar_log_weights
from afield.learners.parallel import in_parallel
from afield.learners.parameters import generator
from afield.learners.sampling import balanced_sample
from afield.learners.scaling import SCALING_SAMPLE_ROWS, fit_scaling
from afield.messages import note, warn
from afield.numerics.matrices import is_sparse, log_softmax
from afield.numerics.sampling import sample_rows
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.exemplars import Bank, Exemplars, SphereScaling
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.findings import LatentDomains
from afield.problem.problem import Problem

DENSE_BLOCK_ROWS = 1000
SPARSE_BLOCK_ROWS = 500
# The most entries that one class's (exemplars, rows) matrices may have.
MOST_UNBLOCKED_ENTRIES = 40_000_000
# Up to this many multiplications an evaluation, full precision costs nothing that a user would notice.
SMALL_WORK = 3e7
# With fewer than this for a class, threads would only queue for the interpreter.
THREAD_WORK = 3e7
# Scores are calibrated on this many rows. With no preprocessing only a slope is fitted, which needs fewer.
CALIBRATION_ROWS = 750
SLOPE_ONLY_ROWS = 200
# A dense row's length, and the constant feature, each count for about this many of its columns.
COLUMNS_WORTH = 4
# Uncentred rows have most of their length in common, so they need more of it for the costs to tell them apart.
HISTOGRAM_LENGTH = 7
ABSENT_LOGIT = -30.0
# Offsets that suit the source are too large for a new domain, where all scores shrink. This holds them back.
OFFSET_RIDGE = 0.2
# Where the source's shares do hold in the target, this power adds at most about 0.5% to the Brier score.
SHARE_POWER = 0.9
# The share of a class with fewer rows is too unsure to rule it out, so it counts as this many, or as 1% if less.
RARE_CLASS_ROWS = 10


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fitted exemplars. Their logits are slope * exemplars(scaling(x)) + offsets."""

    scaling: Scaling | None
    exemplars: Exemplars  # scores scaled rows
    slope: float
    offsets: Array
    fits: list[ClassFit]  # in the order of the exemplars

    @property
    def rows(self) -> Array:
        return np.concatenate([fit.rows for fit in self.fits])

    @property
    def latent_domains(self) -> tuple[LatentDomains, ...]:
        return tuple(fit.latent for fit in self.fits if fit.latent is not None)

    def scale(self, X: Matrix) -> Matrix:
        return _scaled(self.scaling, X)

    def on_raw_rows(self, predictor: Predictor) -> Predictor:
        return predictor if self.scaling is None else Scaled(self.scaling, predictor)

    @property
    def predictor(self) -> Predictor:
        return self.on_raw_rows(blended([self.exemplars], [self.slope], self.offsets))


def fit_ensemble(problem: Problem, settings: Settings) -> Ensemble:
    """Solve Eq. 6 for each class in each block, weight the exemplars by Eq. 14 if there is a target, and calibrate."""
    rng = generator(settings.random_state)
    scaling, constant = _fit_preprocessing(problem.source, problem.histogram) if settings.preprocess else (None, 1.0)
    blocks = _choose_blocks(problem, settings, rng)
    chosen = np.concatenate([block.rows[block.is_exemplar] for block in blocks])
    sample = balanced_sample(problem.labels[chosen], SLOPE_ONLY_ROWS if scaling is None else CALIBRATION_ROWS, rng)
    left_out = np.sort(chosen[np.concatenate(sample)])
    options = _solver_options(problem, settings, blocks, constant * settings.intercept)
    banks, fits, left_out_scores = _fit_blocks(problem, settings, options, scaling, blocks, left_out)
    _warn_of_failures(problem, fits)

    rows = np.concatenate([fit.rows for fit in fits])
    members = tuple(np.flatnonzero(problem.labels[rows] == label) for label in range(len(problem.classes)))
    log_weights = np.zeros(len(rows))
    if problem.target is not None:
        log_weights = exemplar_log_weights(problem, rows, partial(_scaled, scaling), rng)
    exemplars = Exemplars(banks, members, log_weights, settings.fused_count(len(rows)), settings.loss == "logistic")
    fused = exemplars.fuse(_without_own_exemplars(left_out_scores, left_out, rows, members))
    slope, offsets = _calibrate(problem, scaling, fused, left_out)
    return Ensemble(scaling, exemplars, slope, offsets, fits)


def _scaled(scaling: Scaling | None, X: Matrix) -> Matrix:
    return X if scaling is None else scaling.apply(X)


def _choose_blocks(problem: Problem, settings: Settings, rng: np.random.Generator) -> list[Block]:
    rows, features = problem.source.shape
    chosen = balanced_sample(problem.labels, settings.exemplar_count(rows, features), rng)
    count = sum(map(len, chosen))
    if count < rows:
        note(f"Exemplars: used {count:,} of the {rows:,} source rows. Raise max_exemplars to use more.")
    if settings.preprocess is not None:
        return deal_blocks(chosen, SPARSE_BLOCK_ROWS if is_sparse(problem.source) else DENSE_BLOCK_ROWS)
    span_entries = count * min(count, features)
    score_entries = count * max(map(len, chosen)) if settings.loss == "logistic" else 0
    if max(span_entries, score_entries) > MOST_UNBLOCKED_ENTRIES:
        raise InputError(
            f"{count:,} exemplars are too many to solve as one problem. Lower max_exemplars to 6000, or use "
            "preprocess='auto', which solves them in blocks. With few features, loss='squared' takes more."
        )
    return deal_blocks(chosen, count)


def _solver_options(problem: Problem, settings: Settings, blocks: list[Block], constant: float) -> SolverOptions:
    rows = len(blocks[0].rows)
    # The passes over the scores cost about as much as 30 more features.
    work = len(blocks) * rows**2 * (min(rows, problem.source.shape[1]) + 30)
    tol = settings.tol or 1e-3
    if (
        settings.tol is None and settings.preprocess is None
    ):  # Eq. 6 as given is solved more closely where that is cheap
        if work <= SMALL_WORK:
            tol = 1e-10
        elif settings.low_rank is None:
            tol = 3e-5
    is_double = work <= SMALL_WORK or tol < 1e-5 or settings.loss == "squared"
    is_by_class = len(blocks) == 1 and work / len(problem.classes) > THREAD_WORK
    return SolverOptions(constant, tol, np.float64 if is_double else np.float32, settings.n_jobs if is_by_class else 1)


def _fit_blocks(
    problem: Problem,
    settings: Settings,
    options: SolverOptions,
    scaling: Scaling | None,
    blocks: list[Block],
    left_out: Array,
) -> tuple[tuple[Bank, ...], list[ClassFit], Array]:
    """Each block's bank, all their classes' fits, and the (left_out, exemplars) scores of rows as if not negatives."""
    weights = problem.weights if scaling is None else problem.weights / problem.weights.mean()
    class_weights = np.bincount(problem.labels, weights)

    def features(rows: Array) -> Matrix:
        return _scaled(scaling, problem.source_rows.take(rows))

    def rows_of(block: Block) -> BlockRows:
        labels = problem.labels[block.rows]
        own = weights[block.rows]
        return BlockRows(
            X=features(block.rows),
            rows=block.rows,
            labels=labels,
            weights=own,
            negative_weights=own * class_weights[labels] / np.bincount(labels, own)[labels],
            is_exemplar=block.is_exemplar,
            is_left_out=np.isin(block.rows, left_out),
            has_latent_domains=block is blocks[0],
        )

    work = partial(fit_block, settings=settings, options=options)
    results = in_parallel(work, [rows_of(block) for block in blocks], "Fitting exemplars", settings.n_jobs)
    X = features(left_out).astype(options.precision, copy=False)
    scores = []
    for block, (bank, fits) in zip(blocks, results, strict=True):
        is_inside = np.isin(left_out, block.rows)
        of_block = np.empty((len(left_out), len(bank.intercepts)), dtype=options.precision)
        of_block[is_inside] = np.vstack([fit.left_out_scores for fit in fits]).T
        of_block[~is_inside] = bank.logits(X[~is_inside])
        scores.append(of_block)
    return tuple(bank for bank, _ in results), [fit for _, fits in results for fit in fits], np.hstack(scores)


def _without_own_exemplars(scores: Array, left_out: Array, exemplar_rows: Array, members: tuple[Array, ...]) -> Array:
    """The scores, overwritten. A row's own exemplar gives it away, so that one takes its class's lowest score."""
    for of_class in members:
        rows, own = np.nonzero(left_out[:, None] == exemplar_rows[of_class])
        scores[rows, of_class[own]] = scores[np.ix_(rows, of_class)].min(axis=1, initial=np.inf)
    return scores


def _calibrate(problem: Problem, scaling: Scaling | None, scores: Array, rows: Array) -> tuple[float, Array]:
    """The slope, and with preprocessing the (k,) offsets too, from these source rows' left-out (rows, k) scores."""
    present = problem.source_shares > 0
    scores = scores[:, present]
    labels = np.cumsum(present)[problem.labels[rows]] - 1
    offsets = np.where(present, 0, ABSENT_LOGIT)
    if scaling is None:
        return fit_slope(scores, labels, problem.weights[rows]), offsets
    counts = np.bincount(labels)
    classes = len(counts)
    # Smoothed as in Platt scaling, so that a few rows that are all right do not prove certainty.
    truth = (np.eye(classes)[labels] * len(rows) + 1 / classes) / (len(rows) + 1)
    # The classes weigh the same, so that the ridge does not swamp a rare one. Bayes' rule then adds their shares.
    weights = 1 / (classes * counts[labels])
    # A table's rows are clipped to the source's range, so a new domain's scores do not shrink.
    ridge = 0.0 if isinstance(scaling, SphereScaling) else OFFSET_RIDGE
    # One more row's worth of ridge, as a class of very few rows says little of its offset.
    slope, found = fit_slope_and_offsets(scores, weights[:, None] * truth, (ridge + 1 / counts) / classes)
    offsets[present] = found + np.log(assumed_shares(problem)[present])
    offsets[~present] += offsets[present].min()
    return slope, offsets


def _warn_of_failures(problem: Problem, fits: list[ClassFit]) -> None:
    if collapsed := sorted({fit.label for fit in fits if fit.has_collapsed}):
        warn(
            f"The exemplars of class {listing(problem.classes[collapsed])} collapsed: the low-rank penalty outweighs "
            "their own rows, and predictions may be worse than chance. Set lambda1 no higher than C1."
        )
    if unfinished := sorted({fit.label for fit in fits if not fit.has_converged}):
        warn(
            f"The exemplars of class {listing(problem.classes[unfinished])} did not converge. "
            "Use preprocess='auto', lower C1 and C2, or set tol=1e-6, which computes in double precision."
        )


def _fit_preprocessing(X: Matrix, histogram: bool) -> tuple[Scaling, float]:
    """A scaling that puts rows on or near a sphere whatever their units, and the constant feature to go with it.

    Dense rows get a small constant. With a large one, an exemplar holds its negatives down by its intercept alone,
    and a row from a new domain, which is far from every exemplar, goes to the class with the highest intercepts.

    A histogram keeps its origin and its bins' proportions, as an empty bin is no evidence and a rare one is noise.
    Its square roots are taken, which evens out the variance of counts.
    """
    if is_sparse(X):
        return fit_scaling(X, unit_length=True), 1.0
    radial = min(1.0, float(np.sqrt(COLUMNS_WORTH / X.shape[1])))
    sample = sample_rows(X, SCALING_SAMPLE_ROWS)
    are_flags = np.isin(sample, (0, 1)).all()
    if histogram and not are_flags:
        root_length = np.sqrt(sample.sum(axis=1, dtype=np.float64).mean())
        return Scaling(None, np.full(X.shape[1], HISTOGRAM_LENGTH / root_length), root=True), radial
    return SphereScaling(**vars(fit_scaling(X)), lowest=X.min(axis=0), highest=X.max(axis=0), radial=radial), radial


def assumed_shares(problem: Problem) -> Array:
    """The class shares to expect of a new domain. They may move either way, and a rare class has more room to grow."""
    shares = problem.source_shares
    least = min(RARE_CLASS_ROWS / len(problem.labels), 0.01)
    powers = np.where(shares > 0, np.maximum(shares, least), 0) ** SHARE_POWER
    return powers / powers.sum()


def fit_slope_and_offsets(scores: Array, truth: Array, ridge: Array | float = 0.0) -> tuple[float, Array]:
    """The a and (k,) b that minimise sum(ridge b^2) / 2 - sum(truth * log softmax(a scores + b)).

    `truth` is (n, k): each row's weight, spread over its classes. It sums to 1.
    """
    classes = scores.shape[1]
    weights = truth.sum(axis=1, keepdims=True)
    centred = scores - scores.mean(axis=1, keepdims=True)
    size = float(centred.std()) + 1e-12
    centred /= size

    def loss(guess: Array) -> tuple[float, Array]:
        log_proba = log_softmax(guess[0] * centred + guess[1:])
        errors = weights * np.exp(log_proba) - truth
        value = ridge / 2 * guess[1:] @ guess[1:] - np.vdot(truth, log_proba)
        return float(value), np.r_[np.vdot(errors, centred), errors.sum(axis=0) + ridge * guess[1:]]

    bounds = [(0.02, 50.0)] + [(-np.inf, np.inf)] * classes
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, bounds=bounds, tol=1e-10).x
    return float(best[0]) / size, best[1:]
