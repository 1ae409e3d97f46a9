"""Predicted against released totals, in pools too large to single anyone out."""

import numpy as np

from afield.arrays import Array
from afield.diagnostics.records import MIN_ROWS, HeldOutTotals
from afield.numerics.matrices import group_sums
from afield.numerics.sampling import sample_positions
from afield.totals.groups import Groups

MOST_POOLS = 300
MOST_POINTS = 1200


def compare_totals(groups: Groups, held_out_counts: Array) -> HeldOutTotals | None:
    """Pool the groups that were held out, whose predicted counts are finite. None if they hold too few rows."""
    held_out = np.isfinite(held_out_counts).all(axis=1)
    sizes, predicted, released = groups.sizes[held_out], held_out_counts[held_out], groups.counts[held_out]
    # A weighted row may be one respondent, so pools are filled by rows.
    members = np.bincount(groups.index + 1, minlength=len(groups.counts) + 1)[1:][held_out]
    if members.sum() < MIN_ROWS:
        return None
    # Pooling groups whose predictions are alike keeps the contrast between pools, and never looks at their totals.
    order = np.argsort(predicted[:, predicted.sum(axis=0).argmax()] / sizes, kind="stable")
    pool = np.empty(len(sizes), dtype=int)
    pool[order] = pool_groups(members[order])
    pools = int(pool.max()) + 1
    rows = np.bincount(pool, sizes)
    predicted, released = (group_sums(counts, pool, pools) / rows[:, None] for counts in (predicted, released))

    def error(shares: Array) -> float:
        return round(float(np.average(np.abs(shares - released).sum(axis=1) / 2, weights=rows)), 4)

    shown = sample_positions(pools, min(MOST_POOLS, max(1, MOST_POINTS // predicted.shape[1])))
    return HeldOutTotals(
        pools=pools,
        rows=np.bincount(pool, members)[shown].astype(np.int64),
        predicted=np.round(predicted[shown], 3),
        released=np.round(released[shown], 3),
        error=error(predicted),
        flat_error=error(np.average(released, axis=0, weights=rows)),
        groups=int(held_out.sum()),
        of_groups=len(groups.counts),
    )


def pool_groups(sizes: Array) -> Array:
    """Each group's pool, from 0. Large groups stand alone; small ones join in order until they have `MIN_ROWS`."""
    is_large = sizes >= MIN_ROWS
    pool = np.cumsum(is_large) - 1
    current, filled, small_pools = int(is_large.sum()), 0, []
    for size in sizes[~is_large].tolist():
        small_pools.append(current)
        filled += size
        if filled >= MIN_ROWS:
            current, filled = current + 1, 0
    pool[~is_large] = np.minimum(small_pools, current - 1)  # an unfilled last pool joins the one before
    return pool
