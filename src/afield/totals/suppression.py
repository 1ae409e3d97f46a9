"""Estimating suppressed cells from their ranges, and from what the rest of their group leaves over."""

import numpy as np

from afield.arrays import Array

SLACK = 1e-9


def share_remainder(least: Array, most: Array, whole: Array) -> tuple[Array, Array]:
    """Estimates within [least, most] that sum to each group's `whole`, and the width of the range each has left.

    `least` and `most` are (G, k), and equal where a cell is known; `most` may be infinite. `whole` is (G,), and lies
    between their sums. Every open cell takes the same fraction of the range that the other cells leave it.
    """
    spare = np.maximum(whole - least.sum(axis=1), 0)[:, None]
    room = np.minimum(most - least, spare)
    forced = np.maximum(spare - (room.sum(axis=1, keepdims=True) - room), 0)
    widths = np.where(room - forced > SLACK, room - forced, 0)
    left, open_room = spare - forced.sum(axis=1, keepdims=True), widths.sum(axis=1, keepdims=True)
    fraction = np.divide(left, open_room, out=np.zeros(left.shape), where=open_room > 0)
    return least + forced + fraction * widths, widths


def range_variance(widths: Array) -> Array:
    """The variance of a count that is equally likely to be any whole number in a range this wide."""
    return widths * (widths + 2) / 12
