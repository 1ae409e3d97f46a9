"""Totals matched to the target's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.problem.totals import Totals


@dataclass(frozen=True, eq=False)
class Groups:
    """G groups, each with at least one row and with totals, in the order of the problem's k classes."""

    names: tuple[Any, ...]
    index: Array  # (target rows,): each row's group, or -1
    counts: Array  # (G, k), each row summing to the group's size; negative only where there is noise
    variance: Array  # (G, k): how uncertain each count is; 0 if exact

    @property
    def sizes(self) -> Array:
        return np.bincount(self.index[self.index >= 0], minlength=len(self.counts))

    def overall_shares(self, prior: Array) -> Array:
        """The class shares of all grouped rows. Noisy counts are drawn towards `prior`, the source's shares."""
        rows = self.counts.sum()
        shares = self.counts.sum(axis=0) / rows
        noise = self.variance.sum(axis=0).mean() * (1 - 1 / len(prior)) / rows**2
        if noise == 0:
            return shares
        spread = max(np.mean((shares - prior) ** 2) - noise, (0.3 / len(prior)) ** 2)
        shares = np.maximum(prior + (shares - prior) * spread / (spread + noise), 0.5 / rows)
        return shares / shares.sum()


def match_groups(group: Array, totals: Totals, classes: Array) -> Groups:
    """Match each row's group, and the classes, to the totals by name."""
    import pandas as pd

    index = pd.Index(totals.groups).get_indexer(group)
    sizes = np.bincount(index[index >= 0], minlength=len(totals.groups))
    rowless = [name for name, size, row in zip(totals.groups, sizes, totals.counts, strict=True) if row.any() > size]
    if rowless and not totals.spare_groups:
        raise InputError(f"The totals name groups that have no target rows: {listing(rowless)}.")
    columns = pd.Index(classes).get_indexer(totals.classes)
    if (columns < 0).any():
        raise InputError(f"The totals name unknown classes: {listing(np.array(totals.classes)[columns < 0])}.")
    kept = sizes > 0
    counts = np.zeros((kept.sum(), len(classes)))
    counts[:, columns] = totals.counts[kept]
    if totals.noise:
        counts += ((sizes[kept] - counts.sum(axis=1)) / len(classes))[:, None]
    else:
        counts *= (sizes[kept] / counts.sum(axis=1))[:, None]
    names = tuple(name for name, keep in zip(totals.groups, kept, strict=True) if keep)
    index = np.where(index >= 0, np.cumsum(kept)[index] - 1, -1)
    return Groups(names, index, counts, np.full(counts.shape, float(totals.noise)))
