"""Rows that spell one group in several ways, such as North and north."""

from collections import defaultdict
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import listing
from afield.messages import note, warn
from afield.names import name_key
from afield.totals.class_columns import names_a_denominator
from afield.totals.totals import Totals


def with_other_spellings(positions: Array, names: list[Any], sizes: Array, totals: Totals) -> Array:
    """Each name's position in the totals, or -1, once spellings are joined. `sizes` are the names' rows.

    `AB` and `ab` may be two groups, so spellings are joined only where the totals count the rows of them all.
    """
    if (positions >= 0).all():
        return positions
    owners: dict[str, set[int]] = defaultdict(set)
    members, member_owners = totals.member_names()
    for member, owner in zip(members, member_owners.tolist(), strict=True):
        owners[name_key(member)].add(owner)
    strays: dict[int, list[int]] = defaultdict(list)
    for place in np.flatnonzero(positions < 0).tolist():
        if len(found := owners.get(name_key(names[place]), set())) == 1:
            strays[min(found)].append(place)

    matched_rows = np.bincount(positions + 1, sizes, len(totals.groups) + 1)[1:]
    is_whole = np.array([names_a_denominator(name) for name in totals.classes])
    positions, joined, apart = positions.copy(), [], []
    for owner, places in strays.items():
        cells = totals.counts[owner]
        if matched_rows[owner] + sizes[places].sum() in (cells[~is_whole].sum(), *cells[is_whole]):
            positions[places] = owner
            joined += [names[place] for place in places]
        elif matched_rows[owner] != cells[~is_whole].sum():
            apart += [names[place] for place in places]
    if joined:
        note(f"Read group {listing(joined)} as the totals spell it, as they count its rows.", quotes_target=True)
    if apart:
        warn(
            f"Group {listing(apart)} differs only in case or spaces from one in the totals, and counts as different. "
            "If they are the same, spell them alike in every row.",
            quotes_target=True,
        )
    return positions
