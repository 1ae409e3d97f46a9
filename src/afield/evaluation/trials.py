"""Fitting and scoring methods in folds. `afield compare` and `afield papers` both run on this."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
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
from afield.evaluation.metrics import Predictions
from afield.evaluation.settings import CEILING, NOTHING, ROWS, SHIFT, Trial
from afield.evaluation.simulation import Simulation
from afield.fitting.methods import learn
from afield.learners.base import Learner
from afield.messages import LOGGER, Message, gather_messages
from afield.numerics.counts import share_offset
from afield.numerics.matrices import softmax
from afield.problem.problem import Problem
from afield.progress import show_progress, track


@dataclass(frozen=True, eq=False)
class Outcome:
    """One trial in one fold. It has either predictions or an error."""

    fold: str
    trial: Trial
    positions: Array  # of the scored rows
    predictions: Predictions | None = None
    seconds: float = np.nan  # of one processor, for the fit alone
    error: str | None = None
    messages: tuple[Message, ...] = ()  # about the data
    warnings: tuple[str, ...] = ()  # from the method


@dataclass(frozen=True, eq=False)
class Bench:
    """What all folds share."""

    estimators: Mapping[str, Any]  # unfitted, by the name that trials use
    classes: Array  # of all rows. They only number the predictions: a method learns of no class that it was not told of
    options: ColumnOptions = field(default_factory=ColumnOptions)
    by: str = "similarity"

    def run(self, folds: Sequence[Fold], description: str, n_jobs: int | None = 1) -> list[Outcome]:
        """Every trial of the folds, in order. Small fits hold Python's lock, so the jobs are processes."""
        results = Parallel(n_jobs, return_as="generator")(delayed(self._run_fold)(fold) for fold in folds)
        return [outcome for outcomes in track(results, description, len(folds)) for outcome in outcomes]

    def _run_fold(self, fold: Fold) -> list[Outcome]:
        simulation = Simulation(fold, self.options, self.by)
        with threadpool_limits(1), show_progress(False), _without_notes():
            unadapted = cache(partial(self._unadapted, simulation))
            return [self._run_trial(fold, trial, simulation, unadapted) for trial in fold.trials]

    def _estimator(self, method: str) -> Any:
        estimator = clone(self.estimators[method], safe=False)
        if isinstance(estimator, Learner) and "n_jobs" in estimator.get_params():
            estimator.set_params(n_jobs=1)
        return estimator

    def _unadapted(self, simulation: Simulation) -> tuple[Array, Array, float]:
        """The logits of the seen rows and of the scored ones by the model that `SHIFT` shifts, and its seconds."""
        posed = simulation.posed(NOTHING)
        started = time.process_time()
        predictor = learn(self._estimator(CEILING.method), posed.problem).predictor
        seconds = time.process_time() - started
        return predictor.scores(simulation.seen_without_target), predictor.scores(posed.scored), seconds

    def _run_trial(
        self, fold: Fold, trial: Trial, simulation: Simulation, unadapted: Callable[[], tuple[Array, Array, float]]
    ) -> Outcome:
        estimator = None if trial.method == SHIFT else self._estimator(trial.method)
        takes_labels = trial.setting.told == "labels" and getattr(estimator, "needs_target_labels", False)
        try:
            with gather_messages() as messages, warnings.catch_warnings(action="ignore", category=AfieldWarning):
                posed = simulation.posed(ROWS if takes_labels else trial.setting)
            with gather_messages(), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                if estimator is None:
                    seen, logits, seconds = unadapted()
                    classes = simulation.posed(NOTHING).problem.classes
                    logits = logits + _logit_shift(seen, classes, posed.problem)
                else:
                    started = time.process_time()
                    fitted = learn(estimator, posed.problem, fold.seen.labels if takes_labels and fold.seen else None)
                    seconds = time.process_time() - started
                    classes = posed.problem.classes
                    logits = fitted.predictor.scores(posed.scored)
            predictions = self._predictions(logits, classes, fold.scored.labels)
        except Exception as error:  # whatever one method does, the others still run
            text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return Outcome(fold.name, trial, fold.scored_positions, error=text)
        warned = tuple(dict.fromkeys(str(warning.message) for warning in caught))
        return Outcome(fold.name, trial, fold.scored_positions, predictions, seconds, None, tuple(messages), warned)

    def _predictions(self, logits: Array, known: Array, labels: Array) -> Predictions:
        positions = pd.Index(self.classes).get_indexer
        proba = np.zeros((len(labels), len(self.classes)))
        proba[:, positions(known)] = softmax(logits)
        if np.isnan(proba).any():
            raise InputError("Some of its scores are not numbers.")
        return Predictions.of(positions(labels), proba)


def _logit_shift(logits: Array, classes: Array, problem: Problem) -> Array:
    """The offset with which the grouped rows have the totals' overall shares of these classes."""
    assert problem.groups is not None
    shares = problem.groups.overall_shares(problem.source_shares)[pd.Index(problem.classes).get_indexer(classes)]
    shares = shares + 0.5 / len(logits)  # a class that no seen row has may yet be among the scored ones
    return share_offset(logits[problem.groups.index >= 0], shares / shares.sum())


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
