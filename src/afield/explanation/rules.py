"""For each kind of predictor, how its scores are shared among the features.

A rule has a `baseline`, the (k,) scores of an average row. For rows X and a (n, k) `direction` among the classes,
`pushes(X, direction)` is (n, features), sparse if X is, and each row sums to (scores - baseline) . direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.explanation.trees import leaf_pushes, root_values
from afield.numerics.kernels import squared_distances
from afield.numerics.matrices import batches, dense, is_sparse, scale_rows, summing_matrix
from afield.predictors.additive import BlankOffsets, Ramps
from afield.predictors.base import Predictor
from afield.predictors.blend import Blend
from afield.predictors.columns import Columns
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear, RandomFeatures
from afield.predictors.scaled import Scaled, Scaling
from afield.predictors.trees import Trees


@dataclass(frozen=True, eq=False)
class Rule:
    baseline: Array
    pushes: Callable[[Matrix, Array], Matrix]


@singledispatch
def rule_for(predictor: Predictor, centre: Array, parts: Array) -> Rule:
    """`centre` is the average row's features. `parts` numbers each feature's column, or its word.

    This is the rule for a predictor that has none of its own. A part's push is the mean of what the row loses without
    it and what the average row gains with it, which is its Shapley value if no three parts interact. What is left
    over is shared in proportion.
    """
    baseline = predictor.scores(centre[None])[0]

    def pushes(X: Matrix, direction: Array) -> Matrix:
        moves = sparse.coo_array(_moves(X, centre))
        pairs, first, pair = np.unique(
            moves.row.astype(np.int64) * len(centre) + parts[moves.col], return_index=True, return_inverse=True
        )
        row = moves.row[first]
        alone = sparse.csr_array((moves.data, (pair, moves.col)), (len(pairs), len(centre)))
        whole = np.einsum("nk,nk->n", predictor.scores(X) - baseline, direction)
        found = np.empty(len(pairs))
        for some in batches(len(pairs), len(centre)):
            move = alone[some] if is_sparse(X) else dense(alone[some])
            gaps = predictor.scores(_moves(move, -centre)) - predictor.scores(X[row[some]] - move)
            found[some] = (np.einsum("nk,nk->n", gaps, direction[row[some]]) + whole[row[some]]) / 2
        sizes = np.abs(found) + 1e-12
        left_over = whole - np.bincount(row, found, len(whole))
        found += left_over[row] * sizes / np.bincount(row, sizes)[row]
        shared = sparse.csr_array((found, (row, moves.col[first])), X.shape)
        return shared if is_sparse(X) else dense(shared)

    return Rule(baseline, pushes)


@rule_for.register
def _blend(predictor: Blend, centre: Array, parts: Array) -> Rule:
    rules = [rule_for(part, centre, parts) for part in predictor.parts]

    def pushes(X: Matrix, direction: Array) -> Matrix:
        each = (rule.pushes(X, weight * direction) for rule, weight in zip(rules, predictor.weights, strict=True))
        return sum(each, start=next(each))

    return Rule(predictor.weights @ np.array([rule.baseline for rule in rules]) + predictor.offset, pushes)


@rule_for.register
def _linear(predictor: Linear, centre: Array, parts: Array) -> Rule:
    def pushes(X: Matrix, direction: Array) -> Matrix:
        return _times_slopes(_moves(X, centre), direction, predictor.weights)

    return Rule(predictor.scores(centre[None])[0], pushes)


@rule_for.register
def _ramps(predictor: Ramps, centre: Array, parts: Array) -> Rule:
    average = predictor.ramps(centre[None])

    def pushes(X: Matrix, direction: Array) -> Matrix:
        return _placed((predictor.ramps(X) - average) * (direction @ predictor.weights.T), predictor.features, X)

    return Rule(average[0] @ predictor.weights, pushes)


@rule_for.register
def _blank_offsets(predictor: BlankOffsets, centre: Array, parts: Array) -> Rule:
    columns = predictor.columns

    def pushes(X: Matrix, direction: Array) -> Matrix:
        return _placed(columns.are_blank(X) * (direction @ predictor.offsets.T), _first_features(columns), X)

    return Rule(np.zeros(predictor.offsets.shape[1]), pushes)


@rule_for.register
def _trees(predictor: Trees, centre: Array, parts: Array) -> Rule:
    by_leaf = leaf_pushes(predictor)
    count, leaves, width = by_leaf.shape
    # Trees of one direction are summed first, so that the work does not grow with the classes.
    lengths = np.linalg.norm(predictor.directions, axis=1, keepdims=True) + 1e-300
    _, first, kind = np.unique(np.round(predictor.directions / lengths, 12), True, True, axis=0)
    units = (predictor.directions / lengths)[first]
    table = (by_leaf * lengths[:, :, None]).reshape(count * leaves, width)
    members = [np.flatnonzero(kind == each) for each in range(len(units))]

    def pushes(X: Matrix, direction: Array) -> Matrix:
        reached = predictor.leaves(predictor.columns.values(X))
        found = np.zeros((len(reached), width))
        for unit, trees in zip(units, members, strict=True):
            starts = np.arange(len(reached) + 1) * len(trees)
            entries = (np.ones(starts[-1]), reached[:, trees].ravel(), starts)
            found += scale_rows(sparse.csr_array(entries, (len(reached), len(table))) @ table, direction @ unit)
        return _placed(found, _first_features(predictor.columns), X)

    return Rule(root_values(predictor) @ predictor.directions, pushes)


@rule_for.register
def _scaled(predictor: Scaled, centre: Array, parts: Array) -> Rule:
    scaling = predictor.scaling
    if type(scaling) is not Scaling:  # only a plain one leaves each feature in its place
        return rule_for.dispatch(Predictor)(predictor, centre, parts)
    # A scaling that centres has its own average row. Made unit length, ours would point anywhere.
    inner = rule_for(predictor.inner, scaling.apply(centre[None])[0] * scaling.is_affine, parts)

    def pushes(X: Matrix, direction: Array) -> Matrix:
        found = inner.pushes(scaling.apply(X), direction)
        return sparse.csr_array(found) if is_sparse(X) else found

    return Rule(inner.baseline, pushes)


@rule_for.register
def _random_features(predictor: RandomFeatures, centre: Array, parts: Array) -> Rule:
    """Each wave's change is shared as that of its phase is (the rescale rule of DeepLIFT)."""
    frequencies = predictor.frequencies.astype(np.float64)
    basis = predictor.basis

    def phases(X: Matrix) -> Array:
        return (X if basis is None else X @ basis) @ frequencies

    start = phases(centre[None])

    def pushes(X: Matrix, direction: Array) -> Matrix:
        half = (phases(X) - start) / 2
        on_cosines, on_sines = np.split(direction @ predictor.weights.T, 2, axis=1)
        slopes = on_sines * np.cos(start + half) - on_cosines * np.sin(start + half)
        slopes *= np.sinc(half / np.pi) / np.sqrt(frequencies.shape[1])
        if basis is None:
            return _times_slopes(_moves(X, centre), slopes, frequencies)
        return _times_slopes(_moves(X, centre), slopes @ frequencies.T, basis)

    return Rule(predictor.scores(centre[None])[0], pushes)


@rule_for.register
def _kernel(predictor: Kernel, centre: Array, parts: Array) -> Rule:
    """The same rule: each stored row's kernel changes with the squared distance, which is a sum over features."""
    rows = predictor.rows.astype(np.float64)
    start = squared_distances(centre[None], rows) / predictor.width

    def pushes(X: Matrix, direction: Array) -> Matrix:
        end = squared_distances(X, rows) / predictor.width
        gap = np.abs(end - start) + 1e-300
        slopes = (direction @ predictor.weights.T) * np.exp(-np.minimum(start, end)) * np.expm1(-gap) / gap
        slopes /= predictor.width
        moves = _moves(X, centre)
        squares = scale_rows(moves * _moves(X, -centre), slopes.sum(axis=1))
        return squares - 2 * _times_slopes(moves, slopes, rows.T)

    return Rule(predictor.scores(centre[None])[0], pushes)


def _moves(X: Matrix, centre: Array) -> Matrix:
    """X - centre. Sparse rows stay sparse, as their centre is."""
    if not is_sparse(X):
        return X - centre
    return sparse.csr_array(X) - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])


def _times_slopes(moves: Matrix, left: Array, right: Matrix) -> Matrix:
    """moves * (left @ right.T), which for sparse moves is worked out only where they are not zero."""
    if not is_sparse(moves):
        return moves * (left @ right.T)
    right = sparse.csr_array(right) if is_sparse(right) else right
    rows = np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))
    found = moves.copy()
    for some in batches(moves.nnz, left.shape[1]):
        found.data[some] *= np.einsum("er,er->e", left[rows[some]], dense(right[moves.indices[some]]))
    return found


def _placed(values: Array, features: Array, X: Matrix) -> Matrix:
    """Shaped like X, with each column of `values` added to its feature."""
    places = summing_matrix(features, X.shape[1], np.ones(len(features))).T
    return sparse.csr_array(values) @ places if is_sparse(X) else values @ places


def _first_features(columns: Columns) -> Array:
    return np.append(columns.numbers, columns.categories[:, 0])
