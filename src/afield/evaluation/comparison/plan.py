"""What a method may be told of a held-out domain, and which trials a comparison runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from afield.errors import InputError
from afield.fitting.foreign import metadata_taken
from afield.fitting.methods import METHODS, make_estimator
from afield.learners.base import Learner
from afield.learners.parameters import check_count
from afield.messages import note
from afield.privacy.noise import check_epsilon

IGNORE_THE_TARGET = ("source", "undo-bias", "subcategory")
CAN_USE_TOTALS = ("auto", "tally")


@dataclass(frozen=True)
class Setting:
    told: str  # "nothing", "rows", "totals" or "labels"
    size: int | None = None  # of simulated groups; None for the user's own
    epsilon: float | None = None  # None for exact totals

    @property
    def groups(self) -> str:
        return "your groups" if self.size is None else f"groups of {self.size:,}"

    def __str__(self) -> str:
        if self.told != "totals":
            return "true labels" if self.told == "labels" else self.told
        return f"totals, {self.groups}" + ("" if self.epsilon is None else f", epsilon {self.epsilon:g}")


NOTHING = Setting("nothing")
ROWS = Setting("rows")
LABELS = Setting("labels")


@dataclass(frozen=True)
class Trial:
    """One method in one setting."""

    method: str
    setting: Setting


# The ceiling is the default method, given each row's label as the totals of a group of one.
CEILING = Trial("auto", LABELS)
FLOOR = Trial("source", NOTHING)
# The baseline for totals: the default method, told nothing, then shifted on the log odds to their overall shares.
SHIFT = "logit shift"


def usable(estimator: Any) -> tuple[str, ...]:
    """What it is worth telling this estimator: enough for it to run, and no more than it would use."""
    if getattr(estimator, "needs_target_labels", False):
        return ("labels",)
    if getattr(estimator, "needs_totals", False):
        return ("totals",)
    if not isinstance(estimator, Learner):
        taken = metadata_taken(estimator)
        return ("totals",) if "totals" in taken else ("rows",) if taken else ("nothing",)
    if _is_one_of(estimator, IGNORE_THE_TARGET):
        return ("nothing",)
    told = ("rows", "totals") if _is_one_of(estimator, CAN_USE_TOTALS) else ("rows",)
    return told if estimator.needs_target else ("nothing", *told)


def _is_one_of(estimator: Learner, methods: tuple[str, ...]) -> bool:
    """By name, so as not to load every method's solver."""
    return type(estimator).__name__ in {METHODS[method][1] for method in methods}


def named_estimators(methods: Any, random_state: int, histogram: bool | None = None) -> dict[str, Any]:
    """A fresh estimator for each method, by the name that the table gives it."""
    named = list(methods.items()) if isinstance(methods, Mapping) else [(_name(one), one) for one in as_list(methods)]
    if not named:
        raise InputError("There is no method to compare. Name at least one, such as 'auto'.")
    estimators: dict[str, Any] = {}
    for name, method in named:
        is_builtin = isinstance(method, str) and method == name
        if not is_builtin and name in (*estimators, FLOOR.method, CEILING.method, SHIFT):
            raise InputError(f"The name {name!r} is taken. Give each method its own, as methods={{name: estimator}}.")
        estimators[str(name)] = make_estimator(
            method, random_state, exact_kernel=False, keep_source_rows=False, histogram=histogram
        )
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


def as_list(values: Any) -> list[Any]:
    """None, one value or several, as a list."""
    is_one = isinstance(values, str) or hasattr(values, "fit") or not np.iterable(values)
    return [] if values is None else [values] if is_one else list(values)


def _name(method: Any) -> str:
    return method if isinstance(method, str) else type(method).__name__
