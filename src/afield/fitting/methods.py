"""The methods that have a name, and fitting any method to a problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from inspect import signature
from numbers import Integral
from typing import Any

from sklearn.base import clone

from afield.arrays import Array
from afield.errors import InputError
from afield.fitting.foreign import fit_foreign
from afield.learners.base import Learner
from afield.messages import note, warn
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.problem.classes import class_codes
from afield.problem.findings import Findings
from afield.problem.problem import Problem

# Each name's module under afield.learners, and its estimator.
METHODS = {
    "auto": ("auto.estimator", "AutoClassifier"),
    "source": ("source.estimator", "SourceOnlyClassifier"),
    "tally": ("tally.estimator", "TallyClassifier"),
    "exemplars": ("exemplars.estimator", "LowRankExemplarClassifier"),
    "dam": ("dam.estimator", "DomainAdaptationMachine"),
    "multistlp": ("multistlp.estimator", "MultiSourceTransferSVM"),
    "ic-svm": ("baselines.transfer_svms", "InverseCalibrationSVM"),
    "tsvm-gp": ("baselines.transfer_svms", "GroupTransferSVM"),
    "stl-svm": ("baselines.transfer_svms", "SelectiveTransferSVM"),
    "artl": ("baselines.artl", "ARTL"),
    "trgnb": ("baselines.naive_bayes", "GroupTransferNB"),
    "undo-bias": ("baselines.undo_bias", "UndoBiasSVM"),
    "subcategory": ("baselines.subcategory", "SubcategorySVM"),
    "latent-domains": ("baselines.latent_domains", "LatentDomainSVM"),
}

# Those whose every model holds source rows, so that a command which must save one can refuse before it fits.
NEED_SOURCE_ROWS = ("exemplars",)


def estimator_class(name: str) -> Any:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or pass an estimator.")
    module, estimator = METHODS[name]
    return getattr(import_module(f"afield.learners.{module}"), estimator)


@dataclass(frozen=True, eq=False)
class Fitted:
    estimator: Any
    predictor: Predictor
    findings: Findings
    target_proba: Array | Callable[[], Array | None] | None  # a function, where it is costly and may not be wanted
    grouped_predictor: Predictor | None = None


def make_estimator(
    method: Any, random_state: int, exact_kernel: bool, keep_source_rows: bool, histogram: bool | None = None
) -> Any:
    """A fresh estimator. One that the user made keeps its own seed, and takes the other options only if changed."""
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**32:
        raise InputError(f"random_state must be a whole number from 0 to 2**32 - 1, not {random_state!r}.")
    settings: dict[str, Any] = {}
    if isinstance(method, str):
        estimator = estimator_class(method)()
        settings = {"random_state": random_state, "keep_source_rows": False}
    elif isinstance(method, type) or not (hasattr(method, "fit") and hasattr(type(method), "predict")):
        raise InputError(f"method must be a name such as 'auto', or an estimator such as SVC(), not {method!r}.")
    else:
        estimator = clone(method, safe=False)
    if not isinstance(estimator, Learner):
        return estimator
    parameters = estimator.get_params()
    if histogram is not None:
        settings["histogram"] = histogram
    if exact_kernel:
        settings["exact_kernel"] = True
    if keep_source_rows or (exact_kernel and "exact_kernel" in parameters):  # an exact kernel is made of rows
        settings["keep_source_rows"] = True
    return estimator.set_params(**{name: value for name, value in settings.items() if name in parameters})


def asks_for_source_rows(method: Any) -> bool:
    """Whether the user made this estimator with `keep_source_rows=True`, where that is not its default."""
    if not isinstance(method, Learner) or not getattr(method, "keep_source_rows", False):
        return False
    parameter = signature(type(method)).parameters.get("keep_source_rows")
    return parameter is not None and parameter.default is False


def learn(estimator: Any, problem: Problem, target_labels: Array | None = None) -> Fitted:
    """`target_labels`, one a target row in the user's own terms, replace the problem's."""
    if target_labels is not None:
        problem = replace(problem, target_labels=class_codes(target_labels, problem.classes, "target_labels"))
    if not isinstance(estimator, Learner):
        return Fitted(estimator, *fit_foreign(estimator, problem))
    estimator.fit_problem(problem)
    target_proba = partial(getattr, estimator, "target_proba_")
    return Fitted(estimator, estimator.predictor_, estimator.findings_, target_proba, estimator.grouped_predictor_)


def note_held_rows(predictor: Predictor) -> None:
    holds = predictor.holds()
    if SOURCE_ROWS in holds:
        note("The model holds source rows, or near copies of them. Its file is for those who may see them.")
    if TARGET_ROWS in holds:
        warn("The model holds the target's rows. Share it only with those who may see them.")
