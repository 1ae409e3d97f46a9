"""Count matching: the least change to class scores that makes each group's expected counts meet its totals."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums, softmax

LOGIT_RANGE = 30.0
TINY = 1e-9


class CountMatcher:
    """Finds a shift t[g] for each group, so that Q = softmax(L + t[g]) sums to the group's counts.

    Exact counts are met by iterative scaling. A count with noise of variance v is met only as far as
    `count - sum(Q) = v t`, which minimises KL(Q || softmax(L)) + (count - sum(Q))^2 / 2v.
    The shifts are kept, so a later call with similar scores needs few sweeps.

    `group` is (n,), each in range(G). `counts` and `variance` are (G, k).
    """

    def __init__(self, group: Array, counts: Array, variance: Array | None = None) -> None:
        from scipy import sparse

        rows, (groups, classes) = len(group), counts.shape
        self._group, self._counts = group, counts
        self._variance = variance if variance is not None and variance.any() else None
        self.shifts = np.zeros(counts.shape)
        # Row i holds exp(L_i) in its own group's columns, so that a sweep is two sparse products.
        columns = (group[:, None] * classes + np.arange(classes)).ravel()
        starts = np.arange(rows + 1) * classes
        self._odds = sparse.csr_array((np.empty(rows * classes), columns, starts), shape=(rows, groups * classes))
        self._odds_by_column = self._odds.T

    def match(self, logits: Array, sweeps: int) -> Array:
        """The (n, k) probabilities after this many more sweeps."""
        odds = self._odds.data.reshape(logits.shape)
        np.subtract(logits, logits.max(axis=1, keepdims=True), out=odds)
        np.exp(np.maximum(odds, -LOGIT_RANGE, out=odds), out=odds)
        self._odds_by_column.data = self._odds.data
        for _ in range(sweeps):
            factors = self._factors()
            expected = factors * (self._odds_by_column @ (1 / (self._odds @ factors.ravel()))).reshape(factors.shape)
            self.shifts += self._step(expected)
        factors = self._factors()
        return odds * factors[self._group] / (self._odds @ factors.ravel())[:, None]

    def _factors(self) -> Array:
        return np.exp(np.maximum(self.shifts - self.shifts.max(axis=1, keepdims=True), -2 * LOGIT_RANGE))

    def _step(self, expected: Array) -> Array:
        exact = np.log((np.maximum(self._counts, 0) + TINY) / (expected + TINY))
        if self._variance is None:
            return exact
        newton = (self._counts - expected - self._variance * self.shifts) / (expected + self._variance + TINY)
        return np.where(self._variance > 0, np.clip(newton, -2, 2), exact)


def sharpen(logits: Array, group: Array, counts: Array, variance: Array | None = None) -> Array:
    """Probabilities of rows given their groups' totals. A row whose group is -1 keeps softmax(logits)."""
    proba = softmax(logits)
    grouped = group >= 0
    if grouped.any():
        proba[grouped] = CountMatcher(group[grouped], counts, variance).match(logits[grouped], 100)
    return proba


def share_offset(logits: Array, shares: Array) -> Array:
    """The (k,) offset with which softmax(logits + offset) averages to `shares`."""
    matcher = CountMatcher(np.zeros(len(logits), dtype=int), shares[None] * len(logits))
    matcher.match(logits, 40)
    return np.maximum(matcher.shifts[0] - matcher.shifts.max(), -2 * LOGIT_RANGE)


def count_log_likelihood(log_proba: Array, group: Array, counts: Array, variance: Array | None = None) -> float:
    """The log probability of the counts if each row's class is drawn from `log_proba`, by a saddlepoint."""
    groups, classes = counts.shape
    matcher = CountMatcher(group, counts, variance)
    Q = matcher.match(log_proba, 25)
    misfit = float(np.sum(Q * (np.log(Q + 1e-300) - log_proba)))
    covariance = -np.stack([group_sums(Q * Q[:, [c]], group, groups) for c in range(classes)], axis=1)
    diagonal = np.arange(classes)
    covariance[:, diagonal, diagonal] += group_sums(Q, group, groups)
    if variance is not None:
        misfit += float(np.sum(variance * matcher.shifts**2)) / 2
        covariance[:, diagonal, diagonal] += variance
    # The counts sum to the group's size, so the largest is no news.
    free = diagonal != counts.argmax(axis=1)[:, None]
    covariance *= free[:, :, None] & free[:, None, :]
    return -misfit - float(np.linalg.slogdet(np.eye(classes) + 2 * np.pi * covariance)[1].sum()) / 2
