"""Setting tally up for one problem: the scaling, the features and the penalty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.sampling import sample_rows, sample_source
from afield.learners.scaling import fit_plain_scaling, fit_round_scaling
from afield.learners.tally.crossfit import CrossFit
from afield.learners.tally.forms import Form, Regression
from afield.learners.tally.probe import PROBE_ROWS, SOURCE_WEIGHT, Probe, probe_source
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.learners.tally.space import Space
from afield.learners.tally.twins import find_twins
from afield.numerics.matrices import column_means, is_sparse, stack_rows
from afield.predictors.scaled import Scaling
from afield.problem.problem import Problem
from afield.problem.rows import is_histogram

SOURCE_ROWS = 4000
SPARSE_SOURCE_ROWS = 200_000
# However many rows a dense source has, they count as at most this many, so that the target can overrule them.
SOURCE_SAY = 1000
# Curved features are used if the source's log loss is under this multiple of the linear one. They cost more on a
# large target, and on histograms they carry over to a new domain better than the source can show.
CURVE, LARGE_CURVE, HISTOGRAM_CURVE = 0.98, 0.9, 1.25
SURE_LOSS = 0.1  # added to both losses, as the ratio of two tiny ones means little


@dataclass(frozen=True)
class Settings:
    kernel: str = "auto"
    exact_kernel: bool = False
    keep_source_rows: bool = True
    group_effects: bool = False
    estimator: Any = None


@dataclass(frozen=True, eq=False)
class Workspace:
    scaling: Scaling  # for the target's rows, and new ones
    regression: Regression
    clarity: float  # see `Probe.slope`

    def form(self, settings: Settings, rng: np.random.Generator) -> Form:
        if settings.estimator is None:
            return self.regression.with_source()
        return CrossFit(settings.estimator, self.regression, int(rng.integers(2**31)))


def prepare(
    problem: Problem, target: Matrix, shares: Array, effects: Array | None, settings: Settings, rng: np.random.Generator
) -> Workspace:
    """`target` is the rows to learn from, in memory, and `shares` their class shares."""
    is_wide = is_sparse(target)
    sample = sample_source(problem, SPARSE_SOURCE_ROWS if is_wide else SOURCE_ROWS, rng)
    one_hot = np.eye(len(shares), dtype=np.float32)[sample.labels]
    probed = sample_source(sample, PROBE_ROWS, rng)
    probed_one_hot = np.eye(len(shares), dtype=np.float32)[probed.labels]

    seen = sample_rows(target, MOST_DUAL_ROWS, rng)
    both = stack_rows([sample_rows(sample.source, MOST_DUAL_ROWS, rng), seen])

    def set_up(curved: bool) -> tuple[Scaling, Matrix, Matrix, Space, Probe]:
        fit = fit_round_scaling if curved else fit_plain_scaling
        scaling, aligned = _centred_apart(fit(both), sample, seen, shares)
        source = scaling.apply(sample.source).astype(np.float32, copy=False)
        rows = aligned.apply(target).astype(np.float32, copy=False)
        space = Space.curved(stack_rows([source, sample_rows(rows, MOST_DUAL_ROWS, rng)]), rng) if curved else Space()
        features = space.features(scaling.apply(probed.source).astype(np.float32, copy=False))
        return aligned, source, rows, space, probe_source(features, probed_one_hot)

    if is_wide or settings.kernel == "linear" or settings.estimator is not None:
        chosen = set_up(curved=False)
    elif settings.kernel == "rbf" or settings.exact_kernel:
        chosen = set_up(curved=True)
    else:
        straight, curved = set_up(curved=False), set_up(curved=True)
        limit = LARGE_CURVE if target.shape[0] > MOST_DUAL_ROWS else HISTOGRAM_CURVE if is_histogram(both) else CURVE
        chosen = curved if curved[-1].loss + SURE_LOSS < limit * (straight[-1].loss + SURE_LOSS) else straight
    scaling, source, rows, space, probe = chosen
    weights = sample.weights * SOURCE_WEIGHT * (1 if is_wide else min(1, SOURCE_SAY / len(one_hot)))
    kept = None if settings.exact_kernel and space.frequencies is not None else space
    regression = Regression(source, one_hot, weights, rows, find_twins(target), effects, probe.ridge, kept)
    return Workspace(scaling, regression, probe.slope)


def _centred_apart(scaling: Scaling, sample: Problem, target: Matrix, shares: Array) -> tuple[Scaling, Scaling]:
    """The source's scaling, and one that moves the target's mean to where its class shares put it in the source."""
    if scaling.centre is None:
        return scaling, scaling
    before = Scaling(None, np.ones(len(scaling.centre)), root=scaling.root)
    source = before.apply(sample.source)
    weights = (shares[sample.labels] + 1e-9) / np.bincount(sample.labels)[sample.labels]
    centre = column_means(source)
    move = column_means(before.apply(target)) - weights @ source / weights.sum()
    return replace(scaling, centre=centre), replace(scaling, centre=centre + move)
