"""Parting labelled rows into sources, target rows that a method sees, and target rows that score it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.evaluation.comparison.plan import (
    NOTHING,
    Trial,
    as_list,
)
from afield.fitting.inputs import Source
from afield.messages import joined, note
from afield.names import distinct_names, match_names
from afield.problem.building import person_codes

FEWEST_DOMAIN_ROWS = 10
MOST_HELD_OUT = 5
ENOUGH_TO_SCORE = 500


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


def held_out_domains(
    domains: Array | None, named: Any, together: bool = False, aliases: Mapping[str, str] | None = None
) -> dict[str, Array]:
    """The rows of each target: the domains named, or else the largest few.

    Together, those named are one target. If none is named, the domains are dealt by size into two.
    """
    codes, names = distinct_names([] if domains is None else domains)
    if len(names) < 2:
        raise InputError(
            "Comparing holds out each domain in turn, so it needs at least two. Name a column that says where each "
            "row comes from, such as its site or year, with --domain; or give a file for each domain."
        )
    sizes = np.bincount(codes)
    chosen = match_names(as_list(named), names)
    if unknown := [name for name, position in zip(as_list(named), chosen, strict=True) if position < 0]:
        raise InputError(f"There is no domain {listing(unknown)} to hold out. The domains are {listing(names, 12)}.")
    shown = [(aliases or {}).get(name, name) for name in names]
    if together:
        largest_first = np.argsort(-sizes, kind="stable")
        targets = [np.unique(chosen)] if len(chosen) else [largest_first[0::2], largest_first[1::2]]
        if len(targets[0]) == len(names):
            raise InputError("Holding out every domain together leaves none to learn from. Name fewer.")
        if min(sizes[target].sum() for target in targets) < FEWEST_DOMAIN_ROWS:
            raise InputError(
                f"The domains held out together have under {FEWEST_DOMAIN_ROWS} labelled rows. Name others."
            )
        return {joined([shown[at] for at in own], 3): np.flatnonzero(np.isin(codes, own)) for own in targets}
    if small := [names[position] for position in chosen if sizes[position] < FEWEST_DOMAIN_ROWS]:
        raise InputError(f"Domain {listing(small)} has under {FEWEST_DOMAIN_ROWS} labelled rows. Hold out another.")
    if not len(chosen):
        chosen = np.argsort(-sizes, kind="stable")[: min(MOST_HELD_OUT, np.count_nonzero(sizes >= FEWEST_DOMAIN_ROWS))]
        if not len(chosen):
            raise InputError(
                f"No domain has {FEWEST_DOMAIN_ROWS} labelled rows. Give --domain a column with fewer values."
            )
        if len(chosen) < len(names):
            note(f"Holding out the largest {len(chosen)} of {len(names):,} domains. Choose others with --hold-out.")
    return {shown[position]: np.flatnonzero(codes == position) for position in np.unique(chosen)}


def are_whole_domains(group: Array | None, domains: Array | None) -> bool:
    """Whether no domain is split among groups, so that one held out alone would have a single total."""
    if group is None or domains is None:
        return False
    codes, names = distinct_names(group)
    own = distinct_names(domains)[0][codes >= 0]
    return len(np.unique(own * len(names) + codes[codes >= 0])) == len(np.unique(own))


def held_out_folds(
    rows: Source,
    held_out: Mapping[str, Array],
    trials: Sequence[Trial],
    group: Array | None,
    max_rows: int | None,
    random_state: int,
) -> Iterator[Fold]:
    """Half of a domain scores fits that saw the other half, or none of it. In a small one the halves then swap."""
    codes = distinct_names(rows.labels)[0]
    people = person_codes(rows.people)[0]
    blind = [trial for trial in trials if trial.setting == NOTHING]
    told = [trial for trial in trials if trial.setting != NOTHING]
    for name, positions in held_out.items():
        rng = np.random.default_rng([random_state, positions[0]])
        others = np.delete(np.arange(len(codes)), positions)
        if people is not None:
            others = others[~np.isin(people[others], people[positions])]
        if not len(others):
            raise InputError(f"Everyone has rows in domain {name!r}, so holding it out leaves nobody to learn from.")
        source = proportional_sample(others, codes, max_rows, rng)
        target = rng.permutation(positions)[:max_rows]
        first, second = np.array_split(target, 2) if people is None else _halves(name, target, people, rng)
        turns = [(first, second)] if len(second) >= ENOUGH_TO_SCORE else [(first, second), (second, first)]
        for seen, scored in turns:
            yield Fold.of(name, rows, source, seen, scored, told, group=group, seed=int(rng.integers(2**32)))
        yield Fold.of(name, rows, source, None, np.concatenate([scored for _, scored in turns]), blind)


def _halves(name: str, rows: Array, people: Array, rng: np.random.Generator) -> list[Array]:
    """Two parts that share nobody, and are about as large."""
    distinct, own = np.unique(people[rows], return_inverse=True)
    if len(distinct) < 2:
        raise InputError(
            f"Domain {name!r} is one person, whose rows cannot be parted. Hold out another with --hold-out."
        )
    turn = rng.permutation(len(distinct))[own]
    last = np.abs(np.cumsum(np.bincount(turn))[:-1] - len(rows) / 2).argmin()
    return [rows[turn <= last], rows[turn > last]]
