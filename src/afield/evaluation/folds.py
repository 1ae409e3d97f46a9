"""Parting labelled rows into sources, target rows that a method sees, and target rows that score it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from afield.arrays import Array
from afield.evaluation.settings import Trial
from afield.fitting.inputs import Source


@dataclass(frozen=True, eq=False)
class Fold:
    name: str  # of the held-out domain, or of a paper's task
    source: Source
    seen: Source | None  # the target's rows. Their labels only ever form totals, or the setting "labels"
    group: Array | None  # the seen rows' own groups, if they have any
    scored: Source
    scored_positions: Array  # among all the rows, ascending
    trials: tuple[Trial, ...]
    seed: int  # of the simulated groups and noise

    @classmethod
    def of(
        cls,
        name: str,
        rows: Source,
        source: Array,
        seen: Array | None,
        scored: Array,
        trials: Iterable[Trial],
        *,
        group: Array | None = None,
        seed: int = 0,
    ) -> Self:
        """From positions among `rows`. `group` has a value for each of `rows`."""
        target = None if seen is None else _part(rows, seen)
        own = None if seen is None or group is None else group[np.sort(seen)]
        return cls(name, _part(rows, source), target, own, _part(rows, scored), np.sort(scored), tuple(trials), seed)


def _part(rows: Source, positions: Array) -> Source:
    """Some of the rows, in their old order."""
    keep = np.zeros(len(rows.labels), dtype=bool)
    keep[positions] = True
    masks = np.split(keep, np.cumsum([len(table) for table in rows.tables])[:-1])
    tables = tuple(table.where(mask) for table, mask in zip(rows.tables, masks, strict=True) if mask.any())
    domains = None if rows.domains is None else rows.domains[keep]
    people = None if rows.people is None else rows.people[keep]
    return replace(rows, tables=tables, labels=rows.labels[keep], domains=domains, people=people)


def proportional_sample(positions: Array, codes: Array, most: int | None, rng: np.random.Generator) -> Array:
    """At most `most` of the positions, keeping the shares of the classes in `codes` and a row of each."""
    if most is None or len(positions) <= most:
        return positions
    shuffled = rng.permutation(positions)
    shuffled = shuffled[np.argsort(codes[shuffled], kind="stable")]
    progress = np.concatenate([np.arange(size) / size for size in np.bincount(codes[shuffled]) if size])
    return shuffled[np.argsort(progress, kind="stable")[:most]]
