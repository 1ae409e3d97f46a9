"""Fitting and scoring methods in folds. `afield compare` and `afield papers` both run on this."""

import logging
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from afield.arrays import Array
from afield.encoding.features import ColumnOptions
from afield.errors import AfieldWarning, InputError
from afield.evaluation.folds import Fold
from afield.evaluation.metrics import Marks
from afield.evaluation.settings import ROWS, Trial
from afield.evaluation.simulation import Simulation
from afield.fitting.learning import learn
from afield.learners.base import Learner
from afield.messages import LOGGER, Message, gather_messages
from afield.numerics.matrices import softmax
from afield.progress import show_progress, track


@dataclass(frozen=True, eq=False)
class Outcome:
    """One trial in one fold. It has either marks or an error."""

    fold: str
    trial: Trial
    positions: Array  # of the scored rows
    marks: Marks | None = None
    seconds: float = np.nan  # of one processor, for the fit alone
    error: str | None = None
    messages: tuple[Message, ...] = ()  # about the data
    warnings: tuple[str, ...] = ()  # from the method


@dataclass(frozen=True, eq=False)
class Bench:
    """What all folds share."""

    estimators: Mapping[str, Any]  # unfitted, by the name that trials use
    classes: Array  # of all rows. They only number the marks: a method learns of no class that it was not told of
    options: ColumnOptions = field(default_factory=ColumnOptions)
    by: str = "similarity"

    def run(self, folds: Sequence[Fold], description: str, n_jobs: int | None = 1) -> list[Outcome]:
        """Every trial of the folds, in order. Small fits hold Python's lock, so the jobs are processes."""
        results = Parallel(n_jobs, return_as="generator")(delayed(self._run_fold)(fold) for fold in folds)
        return [outcome for outcomes in track(results, description, len(folds)) for outcome in outcomes]

    def _run_fold(self, fold: Fold) -> list[Outcome]:
        simulation = Simulation(fold, self.options, self.by)
        with threadpool_limits(1), show_progress(False), _without_notes():
            return [self._run_trial(fold, trial, simulation) for trial in fold.trials]

    def _run_trial(self, fold: Fold, trial: Trial, simulation: Simulation) -> Outcome:
        estimator = clone(self.estimators[trial.method], safe=False)
        if isinstance(estimator, Learner) and "n_jobs" in estimator.get_params():
            estimator.set_params(n_jobs=1)
        takes_labels = trial.setting.told == "labels" and getattr(estimator, "needs_target_labels", False)
        try:
            with gather_messages() as messages, warnings.catch_warnings(action="ignore", category=AfieldWarning):
                posed = simulation.posed(ROWS if takes_labels else trial.setting)
            with gather_messages(), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                started = time.process_time()
                fitted = learn(estimator, posed.problem, fold.seen.labels if takes_labels and fold.seen else None)
                seconds = time.process_time() - started
                logits = fitted.predictor.scores(posed.scored)
            marks = self._marks(logits, posed.problem.classes, fold.scored.labels)
        except Exception as error:  # whatever one method does, the others still run
            text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return Outcome(fold.name, trial, fold.scored_positions, error=text)
        warned = tuple(dict.fromkeys(str(warning.message) for warning in caught))
        return Outcome(fold.name, trial, fold.scored_positions, marks, seconds, None, tuple(messages), warned)

    def _marks(self, logits: Array, known: Array, labels: Array) -> Marks:
        positions = pd.Index(self.classes).get_indexer
        proba = np.zeros((len(labels), len(self.classes)))
        proba[:, positions(known)] = softmax(logits)
        if np.isnan(proba).any():
            raise InputError("Some of its scores are not numbers.")
        return Marks.of(positions(labels), proba)


@contextmanager
def _without_notes() -> Iterator[None]:
    """Hundreds of fits would each give the same notes."""

    def refuse(record: logging.LogRecord) -> bool:
        return False

    LOGGER.addFilter(refuse)
    try:
        yield
    finally:
        LOGGER.removeFilter(refuse)
