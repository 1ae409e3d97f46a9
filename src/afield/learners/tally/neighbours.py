"""The graph of nearest neighbours among the target's rows, along which labels can spread."""

import numpy as np
from scipy import sparse

from afield.arrays import Array, Matrix
from afield.learners.tally.ridges import MOST_DUAL_ROWS
from afield.numerics.kernels import inner_products
from afield.numerics.matrices import batches, group_sums, is_sparse, scale_rows, squared_norms, unit_rows

NEIGHBOURS = 5
LEAST_CLARITY, LEAST_ROWS_A_CLASS = 2.0, 30


def suits_neighbours(rows: int, classes: int, clarity: float) -> bool:
    """Labels spread well only where classes are clear and each has many rows. Finding neighbours is quadratic."""
    return LEAST_ROWS_A_CLASS * classes <= rows <= MOST_DUAL_ROWS and clarity >= LEAST_CLARITY


class Neighbours:
    """Links each distinct row to the nearest others. Twins share one node, so they are not neighbours."""

    def __init__(self, X: Matrix, twins: Array) -> None:
        self._twins = twins
        nodes = X[np.unique(twins, return_index=True)[1]]
        nodes = unit_rows(nodes) if is_sparse(nodes) else nodes
        count = nodes.shape[0]
        links = min(NEIGHBOURS, count - 1)
        likeness = inner_products(nodes, nodes)
        likeness -= np.maximum(squared_norms(nodes), is_sparse(nodes)) / 2  # an empty text is near nothing
        np.fill_diagonal(likeness, -np.inf)
        nearest = np.concatenate(
            [np.argpartition(likeness[part], -links)[:, count - links :] for part in batches(count, count)]
        )
        graph = sparse.csr_array(
            (np.ones(nearest.size, np.float32), nearest.ravel(), np.arange(count + 1) * links), (count, count)
        )
        graph = graph + graph.T
        self._step = scale_rows(graph, 1 / np.maximum(graph.sum(axis=1), 1))
        self._two_steps = self._step @ self._step
        # The chance that a walk of two or three steps ends where it began.
        self._returns = self._two_steps.diagonal() + self._two_steps.multiply(self._step.T).sum(axis=1)

    def mean_labels(self, labels: Array, active: Array) -> Array:
        """(n, k): for each row, the mean label of the other active rows that a walk of up to three steps reaches."""
        twins, count = self._twins[active], len(self._returns)
        copies = np.bincount(twins, minlength=count)
        own = group_sums(labels, twins, count) / np.maximum(copies, 1)[:, None]
        own = np.column_stack([own, copies > 0])
        reached = self._step @ (own + self._step @ (own + self._step @ own)) - self._returns[:, None] * own
        return ((reached[:, :-1] + 1e-3 * labels.mean(axis=0)) / (reached[:, -1:] + 1e-3))[self._twins]

    def agreement(self, predicted: Array, classes: int) -> float:
        """Cohen's kappa between each row's predicted class and its neighbours'."""
        own = np.zeros((len(self._returns), classes))
        own[self._twins] = np.eye(classes)[predicted]
        others = self._step @ own
        by_chance = own.mean(axis=0) @ others.mean(axis=0)
        return float(((own * others).sum(axis=1).mean() - by_chance) / max(1 - by_chance, 1e-9))
