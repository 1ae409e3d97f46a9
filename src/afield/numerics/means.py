"""Sets of nearby rows, whose means can stand for the rows without showing any of them."""

import numpy as np

from afield.arrays import Array
from afield.numerics.matrices import group_sums

FEWEST_PEOPLE = 10


def nearby_rows(X: Array, people: Array, fewest: int = FEWEST_PEOPLE) -> list[Array]:
    """Sets of rows near each other, each with all the rows of `fewest` people or more. Too few people give none."""
    _, person, rows = np.unique(people, return_inverse=True, return_counts=True)
    centres = X if len(rows) == len(X) else group_sums(X, person, len(rows)) / rows[:, None]
    sets = _halved(centres, np.arange(len(rows)), fewest) if len(rows) >= fewest else []
    return sets if len(rows) == len(X) else [np.flatnonzero(np.isin(person, own)) for own in sets]


def _halved(X: Array, rows: Array, fewest: int) -> list[Array]:
    """Cut the rows across their widest direction, again and again, into parts of `fewest` up to twice as many."""
    if len(rows) < 2 * fewest:
        return [rows]
    centred = X[rows] - X[rows].mean(axis=0)
    places = centred @ centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(2):  # steps of 2-means
        places = centred @ (np.sign(places) @ centred)
    cut = np.clip(np.count_nonzero(places < 0), fewest, len(rows) - fewest)
    low, high = np.split(rows[np.argsort(places, kind="stable")], [cut])
    return _halved(X, low, fewest) + _halved(X, high, fewest)
