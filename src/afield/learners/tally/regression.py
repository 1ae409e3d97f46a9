"""Bayesian regression of the totals on the groups' features, which is sound where the groups are as good as random.

    logits_i = (1 + slope) base_i + sum over blocks b of features_bi W_b + intercept
    counts_g ~ Normal(sum_i softmax(logits_i), sum_i p_i (1 - p_i) + noise + the group's own effect)

Each block has a Gaussian prior, whose scale the marginal likelihood moves (MacKay 1992). Gauss-Newton steps find the
mode. Classes are turned into directions in which the counts are nearly independent, each a regression of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.calibration import spread
from afield.numerics.cholesky import factor, invert_factor, solve
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import column_means, dense, group_sums, is_sparse, softmax, squared_norms, summing_matrix
from afield.totals.groups import Groups

NEWTON_STEPS = 5
DAMPING = 0.7  # full steps go back and forth, as the counts' variance follows the logits
MOST_OPERATIONS = 2e9  # in one step's products; past it, groups are left out
LEAST_INFORMATION = 0.05  # so that a group which the model is sure of cannot count without limit
MOST_STEP = 1.0  # the spread of one step's change in the logits
MOST_FACTOR = 2.5  # on a prior variance, in one step


@dataclass(frozen=True)
class Prior:
    """The deviations, on the log odds, of each block's part in the correction, and of its intercept."""

    deviation: float
    intercept: float = 1.0

    @classmethod
    def of(cls, logits: Array, is_flat: bool, has_no_totals: bool) -> "Prior":
        if is_flat:
            return cls(constants.FLAT_DEVIATION)
        # The clearer the classes, the larger the logits, and the larger a change in them is likely to be.
        deviation = constants.CORRECTION_DEVIATION + constants.CORRECTION_GROWTH * spread(logits) ** 2
        return cls(deviation, constants.LABEL_INTERCEPT if has_no_totals else 1.0)


@dataclass(frozen=True, eq=False)
class Correction:
    slope: float
    weights: list[Array]  # for each block, (features, k)
    intercept: Array

    @classmethod
    def none(cls, blocks: list[Matrix], classes: int) -> "Correction":
        return cls(0.0, [np.zeros((block.shape[1], classes)) for block in blocks], np.zeros(classes))

    def scores(self, blocks: list[Matrix], base: Array) -> Array:
        terms = [block @ weights.astype(np.float32) for block, weights in zip(blocks, self.weights, strict=True)]
        return self.slope * base + self.intercept + sum(terms)


def regress(
    blocks: list[Matrix], base: Array, groups: Groups, rows: Array, prior: Prior, offset: Array | None = None
) -> Correction:
    """The correction that the totals of these rows call for. `base` is all rows' logits, at their class shares.

    `offset` is added to them, and has no part in the slope.
    """
    if not len(rows):
        return Correction.none(blocks, base.shape[1])
    directions, relative = _directions(base)
    kept = _affordable(groups, sum(block.shape[1] for block in blocks), directions.shape[1])
    rows = rows[kept]
    if not np.array_equal(rows, np.arange(len(base))):
        blocks = [block[rows] for block in blocks]
    base = base[rows]
    start = base if offset is None else base + offset[rows]
    centre = base.mean(axis=0)
    means = [column_means(block) for block in blocks]
    model = _Model(blocks, means, base, start, groups.of_rows(kept)[0], directions, relative, prior.intercept**2)

    sizes = [squared_norms(block).mean() - mean @ mean + 1e-9 for block, mean in zip(blocks, means, strict=True)]
    usual = np.append(prior.deviation**2 / np.array(sizes), constants.BASE_SLOPE_DEVIATION**2)
    factors = np.ones(len(usual) + 1)  # on each of those variances, and last on all of them
    effect_factors = np.ones(len(relative))  # on that of the groups' own effects, in each direction

    correction = Correction.none(blocks, len(centre))
    change = np.zeros(base.shape)
    for step in range(NEWTON_STEPS):
        systems = model.linearised(change, constants.GROUP_EFFECT**2 * relative * effect_factors)
        posterior = _Posterior(systems, usual * factors[:-1] * factors[-1])
        fixed = posterior.fixed_parameters()
        factors *= _evidence_step(posterior.squared_sizes(), fixed, factors)
        variances = usual * factors[:-1] * factors[-1]
        posterior = _Posterior(systems, variances)
        slope = posterior.slope
        duals = posterior.duals
        effect_factors *= _effect_step(systems, duals, fixed.sum(), effect_factors)
        solutions = [system.weights(dual, variances) for system, dual in zip(systems, duals, strict=True)]
        *weights, intercept = (np.column_stack(part) @ directions.T for part in zip(*solutions, strict=True))
        full = Correction(slope, weights, intercept[0] - slope * centre - sum(map(np.matmul, means, weights)))
        move = full.scores(blocks, base) - change
        length = min(DAMPING if step else 1.0, MOST_STEP / spread(move))
        correction = _between(correction, full, length)
        change += length * move
    return correction


@dataclass(frozen=True, eq=False)
class _Model:
    blocks: list[Matrix]
    means: list[Array]
    base: Array
    start: Array  # the base, with any offset
    groups: Groups
    directions: Array  # (k, k - 1)
    relative: Array  # each one's share of the prior
    intercept_variance: float

    def linearised(self, change: Array, effect_variance: Array) -> list["_System"]:
        """For each direction, the counts as a linear function of the weights, near this change in the logits."""
        groups = self.groups
        count = len(groups.counts)
        proba = softmax(self.start + change)
        curvature = np.maximum(proba @ self.directions**2 - (proba @ self.directions) ** 2, 0)
        information = group_sums(curvature, groups.index, count)
        # Two classes share one draw of noise.
        noise = groups.variance @ self.directions**2 * (2 if proba.shape[1] == 2 else 1)
        by_effect = effect_variance * information**2
        deviations = np.sqrt(information + noise + by_effect + LEAST_INFORMATION)
        effect_shares = np.mean(by_effect / deviations**2, axis=0)
        misfit = (groups.counts - group_sums(proba, groups.index, count)) @ self.directions / deviations
        coordinates = np.linalg.pinv(self.directions)
        centred = self.base - self.base.mean(axis=0)
        systems = []
        for own, along in enumerate(coordinates):
            weights = (curvature[:, own] / deviations[groups.index, own]).astype(np.float32)
            summed = summing_matrix(groups.index, count, weights)
            targets = misfit[:, own] + summed @ (change @ along)
            sides = np.column_stack([summed.sum(axis=1), summed @ (centred @ along), targets])
            blocks = [summed @ block for block in self.blocks]
            systems.append(_System(self, blocks, sides, self.relative[own], effect_shares[own]))
        return systems


class _System:
    """One direction's linear regression, with unit noise. `sides` has the intercept, the base and the targets."""

    def __init__(self, model: _Model, blocks: list[Matrix], sides: Array, relative: float, effect_share: float) -> None:
        self.observations = len(sides)
        self.effect_share = effect_share  # of the noise
        self._intercept_variance = model.intercept_variance
        means = model.means
        widths = [block.shape[1] for block in blocks]
        if len(sides) > sum(widths) + sides.shape[1]:  # fewer observations say the same
            whole = np.hstack([*map(dense, blocks), sides])
            *blocks, sides = np.split(factor(whole.T @ whole, 1e-9).T, np.cumsum(widths), axis=1)
        self._blocks = blocks
        self._means = means
        self._relative = relative
        self._ones, self.base, self.targets = sides.T
        self.kernels = [relative * self._centred_kernel(block, mean) for block, mean in zip(blocks, means, strict=True)]

    def covariance_factor(self, variances: Array) -> Array:
        """The Cholesky factor of the targets' covariance, given the slope."""
        covariance = np.outer(self._intercept_variance * self._ones, self._ones)
        for variance, kernel in zip(variances, self.kernels, strict=False):
            covariance += variance * kernel
        return factor(covariance, 1.0)

    def weights(self, dual: Array, variances: Array) -> list[Array]:
        """Each block's weights, and the intercept."""
        intercept = self._ones @ dual
        parts = zip(self._blocks, self._means, variances, strict=False)
        weights = [self._relative * variance * (block.T @ dual - intercept * mean) for block, mean, variance in parts]
        return [*weights, np.array([self._intercept_variance * intercept])]

    def _centred_kernel(self, block: Matrix, mean: Array) -> Array:
        """Sparse features cannot be centred, but their inner products can."""
        if not is_sparse(block) or block.shape[1] < 4 * block.shape[0]:
            centred = dense(block) - np.outer(self._ones, mean)
            return centred @ centred.T
        across = np.outer(block @ mean - self._ones * (mean @ mean) / 2, self._ones)
        return inner_products(block, block) - across - across.T


class _Posterior:
    """The slope and each system's dual weights, given the prior variances of the blocks and, last, of the slope."""

    def __init__(self, systems: list[_System], variances: Array) -> None:
        self._systems = systems
        self._variances = variances
        self._factors = [system.covariance_factor(variances) for system in systems]
        sides = [np.column_stack([system.base, system.targets]) for system in systems]
        solved = list(map(solve, self._factors, sides))
        products = [system.base @ own for system, own in zip(systems, solved, strict=True)]
        self._information, pull = np.sum(products, axis=0)
        self.slope = float(pull / (self._information + 1 / variances[-1]))
        self.duals = [own[:, 1] - self.slope * own[:, 0] for own in solved]

    def fixed_parameters(self) -> Array:
        """How many parameters of each block, and of the slope, the totals fix."""
        traces = np.zeros(len(self._variances) - 1)
        for system, lower in zip(self._systems, self._factors, strict=True):
            root = invert_factor(lower)
            precision = root.T @ root
            traces += [np.vdot(precision, kernel) for kernel in system.kernels]
        of_slope = self._information / (self._information + 1 / self._variances[-1])
        return np.append(self._variances[:-1] * traces, of_slope)

    def squared_sizes(self) -> Array:
        """Those of each block's weights, and of the slope, over their prior variances."""
        pairs = zip(self._systems, self.duals, strict=True)
        sizes = np.sum([[dual @ kernel @ dual for kernel in system.kernels] for system, dual in pairs], axis=0)
        return np.append(self._variances[:-1] * sizes, self.slope**2 / self._variances[-1])


def _evidence_step(found: Array, fixed: Array, factors: Array) -> Array:
    """What to multiply the factors by: the weights' squared size over what their prior expects, with a pull to 1."""
    pulls = constants.SCALE_PULL * np.append(np.ones(len(found)), 0.5)
    found = np.append(found, found.sum()) + pulls / factors**0.5
    expected = np.append(fixed, fixed.sum()) + pulls * factors**0.5
    return np.clip(found / expected, 1 / MOST_FACTOR, MOST_FACTOR)


def _effect_step(systems: list[_System], duals: list[Array], fixed: float, factor: Array) -> Array:
    """The same for the variance of the groups' own effects, which take their share of what the features leave."""
    found = np.array([system.effect_share * (dual @ dual) for system, dual in zip(systems, duals, strict=True)])
    expected = np.array([system.effect_share * (system.observations - fixed / len(systems)) for system in systems])
    ratio = (found + constants.EFFECT_PULL / factor**0.5) / (expected + constants.EFFECT_PULL * factor**0.5)
    # While the effects are a small part of the noise, the plain ratio would move too slowly for these few steps.
    return np.clip(ratio**2, 1 / MOST_FACTOR, MOST_FACTOR)


def _directions(logits: Array) -> tuple[Array, Array]:
    """(k, k - 1) directions among the classes, and each one's share of the prior, which follows the base's own.

    Ordered classes, such as bands of price, differ along one of them, and so share what they learn.
    """
    proba = softmax(logits)
    classes = proba.shape[1]
    contrasts = linalg.null_space(np.ones((1, classes)))
    curvature = contrasts.T @ (np.diag(proba.mean(axis=0)) - proba.T @ proba / len(proba)) @ contrasts
    # Without this, a class with hardly any rows would get a direction of great length.
    curvature += np.eye(classes - 1) * (0.3 * np.trace(curvature) / (classes - 1) + 1e-9)
    covariance = np.atleast_2d(np.cov((logits @ contrasts).T))
    variances, vectors = linalg.eigh(curvature @ covariance @ curvature, curvature)
    # With two classes, a step of 1 along the direction adds 1 to the log odds.
    directions = contrasts @ vectors * np.sqrt(np.trace(curvature) / (classes - 1) / 2)
    relative = (np.maximum(variances, 0) + 0.01 * variances.mean() + 1e-12) ** constants.DIRECTION_POWER
    return directions, relative / relative.mean()


def _affordable(groups: Groups, width: int, directions: int) -> Array:
    """The rows of as many groups as the products allow, spread evenly over them."""
    budget = MOST_OPERATIONS / directions
    most = max(budget / width**2, min(budget / min(width, 2000), budget ** (2 / 3)) ** 0.5)
    count = len(groups.counts)
    return np.flatnonzero(np.isin(groups.index, np.linspace(0, count - 1, min(count, int(most))).astype(int)))


def _between(start: Correction, end: Correction, length: float) -> Correction:
    weights = [old + length * (new - old) for old, new in zip(start.weights, end.weights, strict=True)]
    slope = start.slope + length * (end.slope - start.slope)
    return Correction(slope, weights, start.intercept + length * (end.intercept - start.intercept))
