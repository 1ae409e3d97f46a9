"""Choosing a bounded number of rows."""

import numpy as np

from afield.arrays import Array, Matrix


def sample_positions(count: int, most: int, rng: np.random.Generator | None = None, *, stable: bool = False) -> Array:
    """At most `most` positions in range(count), ascending, drawn without replacement. With no `rng`, always the same.

    `stable` takes time linear in `count` so that one more row changes at most one position, and no later draw.

    >>> sample_positions(3, 5).tolist(), len(sample_positions(1000, 5))
    ([0, 1, 2], 5)
    """
    rng = np.random.default_rng(0) if rng is None else rng
    if stable:
        rng = rng.spawn(1)[0]
    if count <= most:
        return np.arange(count)
    chosen = np.argpartition(rng.random(count), most)[:most] if stable else rng.choice(count, most, replace=False)
    return np.sort(chosen)


def sample_rows(X: Matrix, most: int, rng: np.random.Generator | None = None) -> Matrix:
    """The rows at `sample_positions`, or `X` itself if it has no more than `most`."""
    return X if X.shape[0] <= most else X[sample_positions(X.shape[0], most, rng)]


def spaced_positions(count: int, most: int) -> Array:
    """At most `most` evenly spaced positions in range(count). Unlike a sample, they can fall in step with a pattern.

    >>> spaced_positions(101, 3).tolist()
    [0, 50, 100]
    """
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)
