"""Bounding the work: which rows become exemplars, and which serve as their negatives."""

from dataclasses import dataclass

import numpy as np

from afield.arrays import Array


@dataclass(frozen=True, eq=False)
class Block:
    """Rows on which Eq. 6 is solved on its own. Each is a negative for the other classes' exemplars."""

    rows: Array  # ascending positions among the source rows
    is_exemplar: Array  # False on rows of a rare class that are exemplars in another block


def even_sample(labels: Array, most: int, rng: np.random.Generator) -> list[Array]:
    """Each present class's chosen rows, shuffled: about `most` in all, with large classes cut first."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    counts = np.unique(labels, return_counts=True)[1]
    ascending = np.sort(counts)
    # The quota if the i smallest classes are kept whole and the others share what is left. The largest is feasible.
    quotas = (most - np.cumsum(ascending) + ascending) // np.arange(len(counts), 0, -1)
    return [rows[: max(1, quotas.max())] for rows in np.split(order, np.cumsum(counts)[:-1])]


def deal_blocks(chosen: list[Array], block_rows: int) -> list[Block]:
    """Deal each class's chosen rows into blocks of about `block_rows`, each of which sees every class."""
    count = min(-(-sum(map(len, chosen)) // block_rows), max(map(len, chosen)))
    fewest = max(1, block_rows // (10 * len(chosen)))
    blocks = []
    for index in range(count):
        own = [rows[index::count] for rows in chosen]
        borrowed = [np.roll(rows, -index * fewest)[:fewest] for rows in chosen if len(rows) < fewest * count]
        rows = np.unique(np.concatenate(own + borrowed))
        blocks.append(Block(rows, np.isin(rows, np.concatenate(own))))
    return blocks
