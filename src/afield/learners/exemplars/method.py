"""From a problem to a calibrated ensemble of exemplar classifiers."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError, listing
from afield.learners.calibration import fit_slope
from afield.learners.exemplars import target_weights
from afield.learners.exemplars.block_fit import ClassFit, Examples, Numerics, fit_block
from afield.learners.exemplars.blocks import Block, deal_blocks, even_sample
from afield.learners.exemplars.logits import ABSENT_LOGIT, OFFSET_RIDGE, assumed_shares, calibrate_on_labels
from afield.learners.exemplars.settings import Settings
from afield.learners.exemplars.sphere import fit_sphere
from afield.learners.parallel import in_parallel
from afield.learners.parameters import generator
from afield.messages import note, warn
from afield.numerics.matrices import is_sparse
from afield.numerics.sampling import sample_rows
from afield.predictors.base import Predictor
from afield.predictors.blend import calibrated
from afield.predictors.exemplars import Bank, Exemplars, SphereScaling
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.findings import LatentDomains
from afield.problem.problem import Problem

DENSE_BLOCK_ROWS = 1000
SPARSE_BLOCK_ROWS = 500
# The most entries that one class's (exemplars, rows) matrices may have.
MOST_ENTRIES = 40_000_000
# Up to this many multiplications an evaluation, full precision costs nothing that a user would notice.
SMALL_WORK = 3e7
# With fewer than this for a class, threads would only queue for the interpreter.
THREAD_WORK = 3e7
# Scores are calibrated on this many rows. With no preprocessing only a slope is fitted, which needs fewer.
PROBES = 750
SLOPE_PROBES = 200


@dataclass(frozen=True, eq=False)
class Ensemble:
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
        return X if self.scaling is None else self.scaling.apply(X)

    def on_raw_rows(self, predictor: Predictor) -> Predictor:
        return predictor if self.scaling is None else Scaled(self.scaling, predictor)

    @property
    def predictor(self) -> Predictor:
        return self.on_raw_rows(calibrated(self.exemplars, self.slope, self.offsets))


def fit_ensemble(problem: Problem, settings: Settings) -> Ensemble:
    rng = generator(settings.random_state)
    scaling, constant = (None, 1.0) if settings.preprocess is None else fit_sphere(problem.source, problem.histogram)
    blocks = _plan(problem, settings, rng)
    chosen = np.concatenate([block.rows[block.is_exemplar] for block in blocks])
    sample = even_sample(problem.labels[chosen], SLOPE_PROBES if scaling is None else PROBES, rng)
    probes = np.sort(chosen[np.concatenate(sample)])
    numerics = _numerics(problem, settings, blocks, constant * settings.intercept)
    banks, fits, probe_scores = _fit_blocks(problem, settings, numerics, scaling, blocks, probes)
    _warn_of_failures(problem, fits)

    rows = np.concatenate([fit.rows for fit in fits])
    members = tuple(np.flatnonzero(problem.labels[rows] == label) for label in range(len(problem.classes)))
    top_k, is_logistic = settings.fused_count(len(rows)), settings.loss == "logistic"
    exemplars = Exemplars(banks, members, np.zeros(len(rows)), top_k, is_logistic)
    ensemble = Ensemble(scaling, exemplars, 1.0, np.where(problem.source_shares > 0, 0, ABSENT_LOGIT), fits)
    if problem.target is not None:
        exemplars = replace(exemplars, log_weights=_nearness(problem, ensemble, rng))
        ensemble = replace(ensemble, exemplars=exemplars)
    return _calibrate(problem, ensemble, probes, probe_scores)


def _plan(problem: Problem, settings: Settings, rng: np.random.Generator) -> list[Block]:
    rows, features = problem.source.shape
    chosen = even_sample(problem.labels, settings.exemplar_count(rows, features), rng)
    count = sum(map(len, chosen))
    if count < rows:
        note(f"Exemplars: used {count:,} of the {rows:,} source rows. Raise max_exemplars to use more.")
    if settings.preprocess is not None:
        return deal_blocks(chosen, SPARSE_BLOCK_ROWS if is_sparse(problem.source) else DENSE_BLOCK_ROWS)
    entries = count * min(count, features), max(map(len, chosen)) * count * (settings.loss == "logistic")
    if max(entries) > MOST_ENTRIES:
        raise InputError(
            f"{count:,} exemplars are too many to solve as one problem. Lower max_exemplars to 6000, or use "
            "preprocess='auto', which solves them in blocks. With few features, loss='squared' takes more."
        )
    return deal_blocks(chosen, count)


def _numerics(problem: Problem, settings: Settings, blocks: list[Block], constant: float) -> Numerics:
    rows = len(blocks[0].rows)
    # The passes over the scores cost about as much as 30 more features.
    work = len(blocks) * rows**2 * (min(rows, problem.source.shape[1]) + 30)
    exact_tol = 1e-10 if work <= SMALL_WORK else 1e-3 if settings.low_rank else 3e-5
    tol = settings.tol or (exact_tol if settings.preprocess is None else 1e-3)
    is_double = work <= SMALL_WORK or tol < 1e-5 or settings.loss == "squared"
    shares_classes = len(blocks) == 1 and work / len(problem.classes) > THREAD_WORK
    return Numerics(constant, tol, np.float64 if is_double else np.float32, settings.n_jobs if shares_classes else 1)


def _fit_blocks(
    problem: Problem,
    settings: Settings,
    numerics: Numerics,
    scaling: Scaling | None,
    blocks: list[Block],
    probes: Array,
) -> tuple[tuple[Bank, ...], list[ClassFit], Array]:
    """Each block's bank, all their classes' fits, and the (probes, exemplars) scores of the probes as if left out."""
    weights = problem.weights if scaling is None else problem.weights / problem.weights.mean()
    class_weights = np.bincount(problem.labels, weights)

    def scaled(rows: Array) -> Matrix:
        X = problem.source if len(rows) == len(weights) else problem.source[rows]
        return X if scaling is None else scaling.apply(X)

    def examples_of(block: Block) -> Examples:
        rows, labels, own = block.rows, problem.labels[block.rows], weights[block.rows]
        stand_for = own * class_weights[labels] / np.bincount(labels, own)[labels]
        is_probe = np.isin(rows, probes)
        return Examples(scaled(rows), rows, labels, own, stand_for, block.is_exemplar, is_probe, block is blocks[0])

    work = partial(fit_block, settings=settings, numerics=numerics)
    results = in_parallel(work, [examples_of(block) for block in blocks], "Fitting exemplars", settings.n_jobs)
    probe_rows, probe_scores = scaled(probes).astype(numerics.precision, copy=False), []
    for block, (bank, fits) in zip(blocks, results, strict=True):
        is_inside = np.isin(probes, block.rows)
        scores = np.empty((len(probes), len(bank.intercepts)), dtype=numerics.precision)
        scores[is_inside] = np.vstack([fit.probe_scores for fit in fits]).T
        scores[~is_inside] = bank.logits(probe_rows[~is_inside])
        probe_scores.append(scores)
    return tuple(bank for bank, _ in results), [fit for _, fits in results for fit in fits], np.hstack(probe_scores)


def _nearness(problem: Problem, ensemble: Ensemble, rng: np.random.Generator) -> Array:
    """The log of each exemplar's weight, given the target's rows."""
    assert problem.target is not None
    sample = np.concatenate(even_sample(problem.labels, target_weights.SAMPLE_ROWS, rng))
    shares = np.eye(len(problem.classes))[problem.labels[sample]] * problem.weights[sample, None]
    shares *= problem.source_shares / np.maximum(shares.sum(axis=0), 1e-300)
    source = ensemble.scale(problem.source[sample])
    target = ensemble.scale(sample_rows(problem.target, target_weights.SAMPLE_ROWS, rng))
    width = target_weights.median_width(source, target, rng)
    exemplars, labels = ensemble.scale(problem.source[ensemble.rows]), problem.labels[ensemble.rows]
    distances = target_weights.mmd_distances(exemplars, labels, source, shares, target, width)
    return target_weights.log_weights(distances, labels)


def _calibrate(problem: Problem, ensemble: Ensemble, probes: Array, scores: Array) -> Ensemble:
    """Fit the slope, and with preprocessing the offsets too, on the probes' left-out (probes, exemplars) scores."""
    labels, rows, present = problem.labels[probes], ensemble.rows, problem.source_shares > 0
    for label in np.unique(labels):
        own, members = np.flatnonzero(labels == label), ensemble.exemplars.members[label]
        # A probe's own exemplar gives it away, so that one is given the class's lowest score, if it has others.
        of_class = scores[np.ix_(own, members)]
        is_self = probes[own, None] == rows[members]
        scores[np.ix_(own, members)] = np.where(is_self, of_class.min(axis=1, keepdims=True), of_class)
    fused, labels = ensemble.exemplars.fuse(scores)[:, present], np.cumsum(present)[labels] - 1
    if ensemble.scaling is None:
        return replace(ensemble, slope=fit_slope(fused, labels, problem.weights[probes]))
    offsets = ensemble.offsets.copy()
    # A table's rows are clipped to the source's range, so a new domain's scores do not shrink.
    ridge = 0.0 if isinstance(ensemble.scaling, SphereScaling) else OFFSET_RIDGE
    shares = assumed_shares(problem)[present]
    slope, offsets[present] = calibrate_on_labels(fused, labels, shares, ridge)
    offsets[~present] += offsets[present].min()
    return replace(ensemble, slope=slope, offsets=offsets)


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
