"""Cutting rows into groups of about one size, by their features alone.

The groups depend on the rows' values and never on their order, which may follow the labels. For the same reason
identical rows stay together. scikit-learn's k-means cannot bound a group's size, which must suit the noise.
"""

import numpy as np
import pandas as pd

from afield.arrays import Array, Matrix
from afield.learners.scaling import fit_scaling
from afield.numerics.matrices import batches, column_means, dense, is_sparse, squared_norms, summing_matrix, unit_rows
from afield.numerics.sampling import spaced_positions
from afield.numerics.threads import on_threads

COMPONENTS = 20
CLUSTERED_SAMPLE_ROWS = 20_000
PROJECTED_ROWS = 4096
HASHED_ROWS = 2**14  # at a time, so that their columns stay in cache
DIRECTION_ROWS = 500  # at least so many show a large part's widest direction
FARTHEST = 1e3  # of a scaled value; one that the sample missed could overflow single precision
POWER_STEPS = 4
ROUNDS = 6

# Rows move between groups only within blocks of about this many groups, which keeps the time nearly linear.
BLOCK_GROUPS = 150
JOB_BLOCKS = 8  # which are cut in the same calls

# A cut leaves at least this share of the rows on each side, which bounds the depth by a multiple of log(rows).
LEAST_SIDE = 0.15


def similar_groups(X: Matrix, size: int, rng: np.random.Generator) -> Array:
    """(n,) group numbers from 0. Each group holds similar rows: from 0.7 to 1.4 times `size`, barring duplicates."""
    firsts, inverse, copies = _distinct_rows(X)
    points = _leading_components(X, firsts, rng)
    least = _least_rows(size)
    blocks = _cut_repeatedly(points, copies, _together(points), BLOCK_GROUPS * least, rng)
    jobs = _members(blocks // JOB_BLOCKS)

    def cluster(job: tuple[Array, np.random.Generator]) -> Array:
        rows, own_rng = job
        return _clusters(points[rows], copies[rows], blocks[rows] % JOB_BLOCKS, least, own_rng)

    groups = np.empty(len(points), dtype=np.intp)
    count = 0
    for rows, own in zip(jobs, on_threads(cluster, list(zip(jobs, rng.spawn(len(jobs)), strict=True))), strict=True):
        groups[rows] = count + own
        count += own.max() + 1
    return groups[inverse]


def random_groups(X: Matrix, size: int, rng: np.random.Generator) -> Array:
    """(n,) group numbers from 0, drawn at random, in sizes like those of `similar_groups`."""
    _, inverse, copies = _distinct_rows(X)
    places = rng.random((len(copies), 1))
    return _cut_repeatedly(places, copies, _together(places), _least_rows(size), rng)[inverse]


def _distinct_rows(X: Matrix) -> tuple[Array, Array, Array]:
    """One position for each distinct row, in an order that their values settle; which each row is; how many."""
    if is_sparse(X):
        keys = X @ np.random.default_rng(0).random(X.shape[1])
    else:
        keys = np.concatenate(on_threads(_row_hashes, [X[part] for part in batches(len(X), 1, HASHED_ROWS)]))
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


def _row_hashes(X: Array) -> Array:
    return pd.util.hash_pandas_object(pd.DataFrame(np.asfortranarray(X), copy=False), index=False).to_numpy()


def _leading_components(X: Matrix, rows: Array, rng: np.random.Generator) -> Array:
    """These rows, scaled, along the leading singular directions of a sample."""
    sample = X[rows[spaced_positions(len(rows), CLUSTERED_SAMPLE_ROWS)]]
    scaling = fit_scaling(sample, unit_length=X.shape[1] > COMPONENTS)
    if X.shape[1] <= COMPONENTS:
        return dense(scaling.apply(X[rows])).clip(-FARTHEST, FARTHEST).astype(np.float32)
    from sklearn.utils.extmath import randomized_svd  # which is slow to import

    sample = scaling.apply(sample)
    directions = randomized_svd(sample, COMPONENTS, random_state=int(rng.integers(2**32)))[2].T
    centre = column_means(sample) @ directions

    def project(part: slice) -> Array:
        # In many dimensions a row's direction says more about it than its length.
        return unit_rows(scaling.apply(X[rows[part]]) @ directions - centre).astype(np.float32, copy=False)

    return np.concatenate(on_threads(project, list(batches(len(rows), 1, PROJECTED_ROWS))))


def _least_rows(size: int) -> int:
    """Groups from this size to twice this size have about `size` rows on average."""
    return max(1, round(0.7 * size))


def _clusters(points: Array, copies: Array, blocks: Array, least: int, rng: np.random.Generator) -> Array:
    """k-means with bounded sizes: each round moves rows to their block's nearest centre, then cuts the large groups."""
    members = _members(blocks)
    # With a column of ones, one product gives each squared distance, less the row's own squared length.
    padded = [np.insert(points[rows] - points[rows].mean(axis=0), 0, 1, axis=1).astype(np.float32) for rows in members]
    groups = _cut_repeatedly(points, copies, blocks, least, rng)
    for _ in range(ROUNDS):
        count = 0
        for rows, own in zip(members, padded, strict=True):
            nearest = _nearest_centres(own, copies[rows], _renumbered(groups[rows]), least)
            groups[rows] = count + nearest
            count += nearest.max() + 1
        groups = _cut_repeatedly(points, copies, groups, least, rng)
    return groups


def _nearest_centres(padded: Array, copies: Array, groups: Array, least: int) -> Array:
    """Each row's new group, of which none has fewer than `least` rows."""
    sizes = np.bincount(groups, copies)
    centres = summing_matrix(groups, len(sizes), (copies / sizes[groups]).astype(np.float32)) @ padded
    centres[:, 0] = -squared_norms(centres[:, 1:]) / 2
    closeness = padded @ centres.T
    nearest = closeness.argmax(axis=1)
    sizes = np.bincount(nearest, copies, len(sizes))
    barred = np.zeros(len(sizes))
    # Small groups are dissolved one at a time, as the rows of one may save the next.
    for group in np.argsort(sizes, kind="stable")[: min(len(sizes) - 1, np.count_nonzero(sizes < least))]:
        if sizes[group] < least:
            rows = np.flatnonzero(nearest == group)
            barred[group] = np.inf
            nearest[rows] = (closeness[rows] - barred).argmax(axis=1)
            np.add.at(sizes, nearest[rows], copies[rows])
    return nearest


def _cut_repeatedly(points: Array, copies: Array, parts: Array, least: int, rng: np.random.Generator) -> Array:
    """Each row's part from 0, once these parts are cut until none can give two of `least` rows."""
    parts = parts.copy()
    rows = np.argsort(parts, kind="stable")
    while len(rows := rows[np.bincount(parts, copies)[parts[rows]] >= 2 * least]):
        own = np.cumsum(np.diff(parts[rows], prepend=parts[rows[0]]) != 0)
        along = _along_widest(points.take(rows, axis=0), copies[rows], own, rng)
        order = np.argsort(own + along / (3 * np.abs(along).max() or 1))
        rows = rows[order]
        is_cut, is_right = _best_cuts(along[order], copies[rows], own, least)
        parts[rows[is_right]] = parts.max() + 1 + own[is_right]
        rows = rows[is_cut]
    return _renumbered(parts)


def _along_widest(points: Array, copies: Array, parts: Array, rng: np.random.Generator) -> Array:
    """Each row's place along its part's widest direction, from the part's mean. `parts` ascend."""
    sizes = np.bincount(parts)
    step = max(1, sizes.min() // DIRECTION_ROWS)
    own = parts[::step]
    weights = (copies[::step] / np.bincount(own, copies[::step])[own]).astype(points.dtype)
    summing = summing_matrix(own, len(sizes), weights)  # whose entries are in the rows' order, as the parts ascend
    centred = points[::step] - (summing @ points[::step]).take(own, axis=0)
    directions = rng.standard_normal((len(sizes), points.shape[1]), points.dtype)
    for _ in range(POWER_STEPS):
        summing.data = weights * np.einsum("ij,ij->i", centred, directions.take(own, axis=0))
        directions = unit_rows(summing @ centred)
    along = np.einsum("ij,ij->i", points, directions.take(parts, axis=0))
    return along - (np.bincount(parts, copies * along) / np.bincount(parts, copies))[parts]


def _best_cuts(along: Array, copies: Array, parts: Array, least: int) -> tuple[Array, Array]:
    """Whether each row's part can be cut, and whether the row is past the cut that leaves least variance.

    The rows are in order of their parts, and then of `along`, which sums to 0 in each part.
    """
    starts = np.flatnonzero(np.diff(parts, prepend=-1))
    total = np.add.reduceat(copies, starts)[parts]
    before = np.cumsum(copies) - copies
    left = before - before[starts][parts]  # of a cut just before each row
    smaller = np.minimum(left, total - left)
    evenest = np.maximum.reduceat(smaller, starts)[parts]
    is_allowed = smaller >= np.maximum(least, np.minimum(LEAST_SIDE * total, evenest))
    moments = along * copies
    separation = np.where(is_allowed, (np.cumsum(moments) - moments) ** 2 / np.maximum(left * (total - left), 1), -1)
    is_best = is_allowed & (separation == np.maximum.reduceat(separation, starts)[parts])
    places = np.arange(len(parts))
    cuts = np.minimum.reduceat(np.where(is_best, places, len(parts)), starts)[parts]
    return cuts < len(parts), places >= cuts


def _together(points: Array) -> Array:
    return np.zeros(len(points), dtype=np.intp)


def _renumbered(parts: Array) -> Array:
    """From 0, with no gaps."""
    return (np.cumsum(np.bincount(parts) > 0) - 1)[parts]


def _members(parts: Array) -> list[Array]:
    return np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts))[:-1])
