"""What a method may be told of a held-out domain, and which methods can use it."""

from dataclasses import dataclass
from typing import Any

from afield.fitting.foreign import metadata_taken
from afield.fitting.methods import METHODS
from afield.learners.base import Learner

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


NOTHING, ROWS, LABELS = Setting("nothing"), Setting("rows"), Setting("labels")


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
