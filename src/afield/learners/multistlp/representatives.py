"""The representative set of AESVM (Nandan, Khargonekar and Talathi 2014), as we reconstruct it.

A row is dropped if it lies close to the convex hull of the kept rows in the kernel's space. Its weight goes to them.
"""

from collections.abc import Iterator

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners.multistlp.spaces import SourceRows
from afield.numerics.gram import gram
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import squared_norms
from afield.numerics.smo import solve_simplex
from afield.progress import track

PART_ROWS = 100_000
SUBSET_ROWS = 1000
HULL_ERROR = 0.01


def representative_source(source: SourceRows, width: float | None) -> SourceRows:
    """The source's representative rows, chosen class by class. A width of None is the linear kernel."""
    weights = np.zeros(len(source.weights))
    for label in np.unique(source.labels):
        rows = np.flatnonzero(source.labels == label)
        weights[rows] = representatives(source.rows[rows], source.weights[rows], width)
    kept = np.flatnonzero(weights)
    return SourceRows(source.rows[kept], source.labels[kept], weights[kept])


def representatives(X: Matrix, weights: Array, width: float | None) -> Array:
    """Each row's new weight, 0 if it is dropped. The total is unchanged. The rows must be of one class."""
    merged = np.zeros(len(weights))
    subsets = [subset for part in _parts(X, np.arange(len(weights))) for subset in _subsets(X, part)]
    for rows in track(subsets, "Choosing representative rows"):
        K = gram(X[rows], X[rows], width)
        kept = _extreme_rows(K)
        merged[rows[kept]] += weights[rows[kept]]
        for dropped in np.setdiff1d(np.arange(len(rows)), kept):
            merged[rows[kept]] += weights[rows[dropped]] * _hull(K, dropped, kept)[1]
    return merged


def _parts(X: Matrix, rows: Array) -> Iterator[Array]:
    # Both kernels order distances as the input space does.
    if len(rows) <= PART_ROWS:
        yield rows
        return
    for half in np.array_split(np.argsort(squared_distances(X[rows], X[rows[:1]])[:, 0]), 2):
        yield from _parts(X, rows[half])


def _subsets(X: Matrix, rows: Array) -> Iterator[Array]:
    anchor = rows[[np.argmax(squared_norms(X[rows]))]]
    while len(rows):
        rows = rows[np.argsort(squared_distances(X[rows], X[anchor])[:, 0])]
        yield rows[:SUBSET_ROWS]
        rows = rows[SUBSET_ROWS:]
        anchor = rows[:1]


def _extreme_rows(K: Array) -> list[int]:
    own = K.diagonal().astype(np.float64)
    # A row that stands this far out along its own direction is provably far from the hull of the others.
    lead = own - np.where(np.eye(len(K), dtype=bool), -np.inf, K).max(axis=1)
    extreme = (lead > 0) & (lead**2 > HULL_ERROR * own)
    if extreme.all():
        return list(range(len(K)))
    ball = solve_simplex(K, own / 2, HULL_ERROR / 10).coefficients
    extreme |= ball > 0
    kept = np.flatnonzero(extreme).tolist()
    candidates: list[int] = []
    for row in np.argsort(2 * (K @ ball) - own):
        if not extreme[row] and _hull(K, row, kept + candidates)[0] > HULL_ERROR:
            candidates.append(row)
    for row in list(candidates):
        others = [other for other in candidates if other != row]
        if _hull(K, row, kept + others)[0] <= HULL_ERROR:
            candidates = others
    return kept + candidates


def _hull(K: Array, row: int, others: list[int]) -> tuple[float, Array]:
    """The squared distance from a row to the hull of the others, and the mix of them that is nearest."""
    H = K[others][:, others]
    products = K[row, others]
    mix = solve_simplex(H, products, HULL_ERROR / 10).coefficients
    return float(K[row, row] + mix @ H @ mix - 2 * products @ mix), mix
