"""Which methods, settings and domains a comparison covers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.evaluation.folds import Fold, proportional_sample
from afield.evaluation.settings import CEILING, FLOOR, LABELS, NOTHING, ROWS, SHIFT, Setting, Trial, usable
from afield.fitting.inputs import Source
from afield.fitting.methods import make_estimator
from afield.learners.parameters import check_count
from afield.messages import note
from afield.names import distinct_names, match_names
from afield.phrases import joined
from afield.privacy.noise import check_epsilon
from afield.problem.building import person_codes

FEWEST_ROWS = 10
MOST_DOMAINS = 5
ENOUGH_TO_SCORE = 500


def named_estimators(methods: Any, random_state: int) -> dict[str, Any]:
    """A fresh estimator for each method, by the name that the table gives it."""
    named = list(methods.items()) if isinstance(methods, Mapping) else [(_name(one), one) for one in as_list(methods)]
    if not named:
        raise InputError("There is no method to compare. Name at least one, such as 'auto'.")
    estimators: dict[str, Any] = {}
    for name, method in named:
        is_builtin = isinstance(method, str) and method == name
        if not is_builtin and name in (*estimators, FLOOR.method, CEILING.method, SHIFT):
            raise InputError(f"The name {name!r} is taken. Give each method its own, as methods={{name: estimator}}.")
        estimators[str(name)] = make_estimator(method, random_state, exact_kernel=False, keep_source_rows=False)
    return estimators


def totals_settings(sizes: Any, epsilons: Any, has_groups: bool) -> list[Setting]:
    """Exact totals, then each epsilon; for each, the sizes in order and then the user's own groups."""
    for size in as_list(sizes):
        check_count("Each group size", size)
    for epsilon in as_list(epsilons):
        check_epsilon(epsilon)
    groupings = [*sorted(set(map(int, as_list(sizes)))), *([None] if has_groups else [])]
    noises = [None, *sorted(set(map(float, as_list(epsilons))), reverse=True)]
    return [Setting("totals", size, epsilon) for epsilon in noises for size in groupings]


def within_reach(settings: Sequence[Setting], most_seen: int) -> list[Setting]:
    """Without sizes that no domain can fill, but for the smallest, which stands for one group."""
    sizes = sorted({setting.size for setting in settings if setting.size})
    if too_large := [size for size in sizes[1:] if size > most_seen]:
        note(f"Left out groups of {too_large[0]:,} or more, as a model sees at most {most_seen:,} rows of a domain.")
    return [setting for setting in settings if setting.size not in too_large]


def planned_trials(estimators: Mapping[str, Any], with_totals: Sequence[Setting]) -> list[Trial]:
    """The floor, each method in each setting that it can use, the shift beside any that use totals, and the ceiling."""
    uses = {name: usable(estimator) for name, estimator in estimators.items()}
    if any("totals" in told for told in uses.values()):
        uses[SHIFT] = ("totals",)
    settings = [NOTHING, ROWS, *with_totals, LABELS]
    trials = [Trial(name, setting) for setting in settings for name in uses if setting.told in uses[name]]
    return list(dict.fromkeys([FLOOR, *trials, CEILING]))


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
        if min(sizes[target].sum() for target in targets) < FEWEST_ROWS:
            raise InputError(f"The domains held out together have under {FEWEST_ROWS} labelled rows. Name others.")
        return {joined([shown[at] for at in own], 3): np.flatnonzero(np.isin(codes, own)) for own in targets}
    if small := [names[position] for position in chosen if sizes[position] < FEWEST_ROWS]:
        raise InputError(f"Domain {listing(small)} has under {FEWEST_ROWS} labelled rows. Hold out another.")
    if not len(chosen):
        chosen = np.argsort(-sizes, kind="stable")[: min(MOST_DOMAINS, np.count_nonzero(sizes >= FEWEST_ROWS))]
        if not len(chosen):
            raise InputError(f"No domain has {FEWEST_ROWS} labelled rows. Give --domain a column with fewer values.")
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


def as_list(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    is_one = isinstance(values, str) or hasattr(values, "fit") or not np.iterable(values)
    return [] if values is None else [values] if is_one else list(values)


def _name(method: Any) -> str:
    return method if isinstance(method, str) else type(method).__name__
