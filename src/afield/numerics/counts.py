"""Count matching: the least change to class scores that makes each group's expected counts meet its totals."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums, row_maxima

LOGIT_RANGE = 30.0
TINY = 1e-9
COUNT_TOLERANCE = 1e-4  # sweeps stop when no expected count moves by more rows than this


class CountMatcher:
    """Finds a shift t[g] for each group, so that Q = softmax(L + t[g]) sums to the group's counts.

    Exact counts are met by iterative scaling. A count with noise of variance v is met only as far as
    `count - sum(Q) = v t`, which minimises KL(Q || softmax(L)) + (count - sum(Q))^2 / 2v.
    The shifts are kept, so a later call with similar scores needs few sweeps.

    `group` is (n,), each in range(G). `counts` and `variance` are (G, k). A row counts `weights` times.
    """

    def __init__(
        self, group: Array, counts: Array, variance: Array | None = None, weights: Array | None = None
    ) -> None:
        from scipy import sparse

        rows = len(group)
        groups, classes = counts.shape
        self.counts = counts
        self.shifts = np.zeros(counts.shape)
        # Two classes share one draw of noise, which the sum over classes would otherwise count twice.
        self.variance = variance * (2 if classes == 2 else 1) if variance is not None and variance.any() else None
        self._group = group
        self._weights = 1.0 if weights is None else weights
        # Row i holds exp(L_i) in its own group's columns, so that a sweep is two sparse products.
        index = np.int32 if rows * classes < 2**31 else np.int64
        columns = (group.astype(index)[:, None] * classes + np.arange(classes, dtype=index)).ravel()
        starts = np.arange(rows + 1, dtype=index) * classes
        self._odds = sparse.csr_array((np.empty(rows * classes), columns, starts), shape=(rows, groups * classes))
        self._odds_by_column = self._odds.T

    def match(self, logits: Array, sweeps: int) -> Array:
        """The (n, k) probabilities after at most this many more sweeps."""
        gaps = logits - row_maxima(logits)
        odds = self._odds.data.reshape(logits.shape)
        np.exp(np.maximum(gaps, -LOGIT_RANGE, out=gaps), out=odds)
        self._odds_by_column.data = self._odds.data
        factors = self._factors()
        for _ in range(sweeps):
            scales = self._weights / (self._odds @ factors.ravel())
            expected = factors * (self._odds_by_column @ scales).reshape(factors.shape)
            step = self._step(expected)
            self.shifts += step
            factors = self._factors()
            if np.abs(step * (expected + self.counts)).max() < COUNT_TOLERANCE:
                break
        proba = factors.take(self._group, axis=0)
        proba *= odds
        proba /= (self._odds @ factors.ravel())[:, None]
        return proba

    def _factors(self) -> Array:
        return np.exp(np.maximum(self.shifts - row_maxima(self.shifts), -2 * LOGIT_RANGE))

    def _step(self, expected: Array) -> Array:
        exact = np.log((np.maximum(self.counts, 0) + TINY) / (expected + TINY))
        if self.variance is None:
            return exact
        newton = (self.counts - expected - self.variance * self.shifts) / (expected + self.variance + TINY)
        return np.where(self.variance > 0, np.clip(newton, -2, 2), exact)


def share_offset(logits: Array, shares: Array) -> Array:
    """The (k,) offset with which softmax(logits + offset) averages to `shares`."""
    gaps = logits - row_maxima(logits)
    # Clipping would hide how far behind a class is, if it is far behind in every row.
    if gaps.min() < -LOGIT_RANGE and (best := gaps.max(axis=0)).min() < -LOGIT_RANGE / 2:
        return share_offset(gaps - best, shares) - best
    odds = np.exp(np.maximum(gaps, -LOGIT_RANGE), dtype=np.float64)
    wanted = np.maximum(shares, 0) * len(logits) + TINY
    factors = np.ones(len(shares))
    for _ in range(200):
        expected = factors * ((1 / (odds @ factors)) @ odds)
        factors *= wanted / expected
        factors = np.maximum(factors / factors.max(), np.exp(-2 * LOGIT_RANGE))
        if np.abs(expected - wanted).max() < COUNT_TOLERANCE * len(logits):
            break
    return np.log(factors)


def count_variances(proba: Array, group: Array, count: int) -> Array:
    """(count, k): the variance of each group's counts, if each row's class is drawn from its probabilities."""
    return group_sums(proba * (1 - proba), group, count)


def count_log_likelihood(log_proba: Array, group: Array, counts: Array, variance: Array | None = None) -> float:
    """The log probability of the counts if each row's class is drawn from `log_proba`.

    This is the saddlepoint approximation, with the covariance between different classes' counts left out.
    """
    matcher = CountMatcher(group, counts, variance)
    Q = matcher.match(log_proba, 25)
    misfit = float(np.sum(Q * (np.log(Q + 1e-300) - log_proba)))
    spreads = count_variances(Q, group, len(counts))
    if matcher.variance is not None:
        misfit += float(np.sum(matcher.variance * matcher.shifts**2)) / 2
        spreads += variance
    # The counts sum to the group's size, so the largest is no news.
    spreads[np.arange(len(counts)), counts.argmax(axis=1)] = 0
    return -misfit - float(np.log1p(2 * np.pi * spreads).sum()) / 2
