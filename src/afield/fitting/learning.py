"""Fitting the chosen method to a problem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from sklearn.base import clone

from afield.arrays import Array
from afield.errors import InputError
from afield.fitting.foreign import fit_foreign
from afield.fitting.methods import estimator_class
from afield.learners.base import Learner
from afield.messages import note, warn
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.problem.findings import Findings
from afield.problem.problem import Problem


@dataclass(frozen=True, eq=False)
class Fitted:
    estimator: Any
    predictor: Predictor
    findings: Findings
    target_proba: Array | Callable[[], Array | None] | None  # a function, where it is costly and may not be wanted


def make_estimator(method: Any, random_state: int, exact_kernel: bool, keep_source_rows: bool) -> Any:
    """A fresh estimator. One that the user made keeps its own seed, and takes the other options only if changed."""
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise InputError(f"random_state must be a whole number from 0 to 2**32 - 1, not {random_state!r}.")
    settings = {"exact_kernel": True} if exact_kernel else {}
    settings |= {} if keep_source_rows else {"keep_source_rows": False}
    if isinstance(method, str):
        estimator = estimator_class(method)()
        settings = {**settings, "random_state": random_state}
    elif isinstance(method, type) or not (hasattr(method, "fit") and hasattr(method, "predict")):
        raise InputError(f"method must be a name such as 'auto', or an estimator such as SVC(), not {method!r}.")
    else:
        estimator = clone(method, safe=False)
    if isinstance(estimator, Learner):
        estimator.set_params(**{name: value for name, value in settings.items() if name in estimator.get_params()})
    return estimator


def learn(estimator: Any, problem: Problem, target_labels: Array | None = None) -> Fitted:
    if not isinstance(estimator, Learner):
        return Fitted(estimator, *fit_foreign(estimator, problem))
    extra = {} if target_labels is None else {"target_labels": target_labels}
    estimator.fit_problem(problem, **extra)
    return Fitted(estimator, estimator.predictor_, estimator.findings_, partial(getattr, estimator, "target_proba_"))


def check_held_rows(predictor: Predictor, method: str, keep_source_rows: bool) -> None:
    """Say whose rows the model holds, and refuse source rows that were not wanted."""
    holds = predictor.holds()
    if SOURCE_ROWS in holds and not keep_source_rows:
        raise InputError(
            f"The method {method!r} cannot do without copies of source rows. Allow them, or use 'auto' or 'source'."
        )
    if SOURCE_ROWS in holds:
        note("The model holds source rows, or near copies of them. 'auto' with --no-keep-source-rows avoids that.")
    if TARGET_ROWS in holds:
        warn("The model holds the target's rows. Share it only with those who may see them.")
