"""Which words or categories earn a feature: those that too many people hold for them to point to anyone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afield.arrays import Array
from afield.io.table import Cells

FEWEST_PEOPLE = 5  # no word or category is kept on the strength of fewer

# How a term is written, from the most like a person's to the least.
ADDRESS = 0
CAPITALISED = 1
PLAIN = 2


@dataclass(frozen=True)
class Threshold:
    """Where no id says whose each row is, a term needs this many rows or this share of them, whichever is less."""

    rows: float
    share: float
    people: int = FEWEST_PEOPLE  # and never fewer rows than this, which is all that it needs where there are ids

    def fewest(self, rows: int) -> float:
        return max(self.people, min(self.rows, self.share * rows))


TWICE = Threshold(0, 0, people=2)  # for the source's words that are only hashed
ONE_ROW_EACH = Threshold(0, 0)
MANY_ROWS_EACH = Threshold(50, 0.02)
COMMON = Threshold(np.inf, 0.1)  # for terms that show signs of naming people


@dataclass(frozen=True, eq=False)
class TermCounts:
    """The terms of one column, in the sources or in the target. Counts of parts add up exactly."""

    terms: Cells
    holding: Array  # (terms,) how many rows hold each
    writing: Array  # (terms,) the plainest way in which each is written
    rows: int
    holders: Array | None  # (2, pairs) a term and a person who holds it, up to FEWEST_PEOPLE a term; None without ids

    @classmethod
    def of(cls, terms: Cells, writing: Array, held: Array, by_row: Array, rows: int, people: Array | None) -> Self:
        """From pairs of a term's position and a row that holds it."""
        holders = None if people is None else _few_holders(held, people[by_row])
        return cls(terms, np.bincount(held, minlength=len(terms)), writing, rows, holders)

    def __add__(self, other: Self) -> Self:
        """The counts of both sets of rows, with the terms in the order in which they first appear."""
        if not self.rows:
            return other
        terms = pa.concat_arrays([self.terms, other.terms])
        holding = np.append(self.holding, other.holding)
        writing = np.append(self.writing, other.writing)
        holders = None
        if self.holders is not None and other.holders is not None:
            holders = np.hstack([self.holders, other.holders + np.array([[len(self.terms)], [0]])])
        return type(self)(terms, holding, writing, self.rows + other.rows, holders).over(pc.unique(terms))

    def over(self, terms: Cells) -> Self:
        """The same counts for another list of terms, which has all of these. A term that is listed twice adds up."""
        places = pc.index_in(self.terms, terms).to_numpy()
        holding = np.bincount(places, self.holding, len(terms)).astype(np.intp)
        writing = np.full(len(terms), ADDRESS)
        np.maximum.at(writing, places, self.writing)
        holders = None if self.holders is None else _few_holders(places[self.holders[0]], self.holders[1])
        return replace(self, terms=terms, holding=holding, writing=writing, holders=holders)

    def reach(self, threshold: Threshold) -> Array:
        """Which terms enough people hold: by their ids if there are any, or else by the threshold on rows."""
        if self.holders is None:
            return self.holding >= threshold.fewest(self.rows)
        return np.bincount(self.holders[0], minlength=len(self.terms)) >= threshold.people


NO_TERMS = TermCounts(pa.array([], pa.large_string()), np.empty(0, np.intp), np.empty(0, np.intp), 0, None)


def aligned(sides: Sequence[TermCounts]) -> list[TermCounts]:
    """The source's and the target's counts, over one sorted list of terms.

    One person may have a large share of a small target, so its shares are of no fewer rows than the source has.
    """
    terms = pc.unique(pa.concat_arrays([side.terms for side in sides])).sort()
    return [replace(side.over(terms), rows=max(side.rows, sides[0].rows)) for side in sides]


def commonest(rows: Array, most: int) -> Array:
    """The positions, ascending, of at most this many of the terms that have rows."""
    kept = np.flatnonzero(rows)
    return np.sort(kept[np.argsort(-rows[kept], kind="stable")[:most]])


def _few_holders(terms: Array, people: Array) -> Array:
    """(2, pairs) distinct pairs. No more are kept for a term than it needs, so they take bounded memory."""
    base = int(people.max(initial=0)) + 1
    terms, people = np.divmod(np.unique(terms.astype(np.int64) * base + people), base)
    rank = np.arange(len(terms)) - np.searchsorted(terms, terms)
    return np.stack([terms, people])[:, rank < FEWEST_PEOPLE]
