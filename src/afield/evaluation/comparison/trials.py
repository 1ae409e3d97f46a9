"""Posing each setting's problem in a fold, and fitting and scoring methods on it. `afield papers` runs on this too."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from afield.arrays import Array, Matrix
from afield.encoding.features import ColumnOptions
from afield.encoding.scores import AnyEncoding
from afield.errors import AfieldWarning, InputError
from afield.evaluation.comparison.folds import Fold
from afield.evaluation.comparison.plan import CEILING, NOTHING, ROWS, SHIFT, Setting, Trial
from afield.evaluation.metrics import Predictions
from afield.fitting.inputs import Source, Target
from afield.fitting.methods import learn
from afield.fitting.preparation import prepare
from afield.learners.base import Learner
from afield.messages import LOGGER, Message, gather_messages
from afield.names import distinct_names
from afield.numerics.counts import share_offset
from afield.numerics.matrices import softmax, stack_rows
from afield.privacy.grouping import GROUPINGS
from afield.privacy.noise import simulate_release
from afield.problem.building import build_problem
from afield.problem.problem import Problem
from afield.progress import show_progress, track
from afield.totals.totals import Totals


@dataclass(frozen=True, eq=False)
class Encoded:
    problem: Problem  # with no totals
    encoding: AnyEncoding
    scored: Matrix


class Simulation:
    """Encodes a fold as `afield.fit` would, and releases totals as the holder of its labels would."""

    def __init__(self, fold: Fold, options: ColumnOptions, by: str) -> None:
        self._fold = fold
        self._options = options
        self._by = by
        self._groups: dict[int, Array] = {}

    def encoded(self, setting: Setting) -> Encoded:
        if setting.told == "nothing":
            return self._without_target
        if setting.told == "rows":
            return self._with_target
        group, totals = self._release(setting)
        return replace(self._with_target, problem=self._problem(self._with_target.problem, group=group, totals=totals))

    @property
    def seen_without_target(self) -> Matrix:
        """The seen rows, as a model that was told nothing of them encodes them."""
        assert self._fold.seen is not None
        return _features(self._without_target.encoding, self._fold.seen)

    @cached_property
    def _without_target(self) -> Encoded:
        prepared = prepare(self._fold.source, None, self._options)
        return Encoded(prepared.problem, prepared.encoding, _features(prepared.encoding, self._fold.scored))

    @cached_property
    def _with_target(self) -> Encoded:
        seen = self._fold.seen
        assert seen is not None
        # A target is one table. Of a domain that spans files, the largest part adds its words and categories.
        ends = np.cumsum([len(table) for table in seen.tables])
        largest = int(np.argmax([len(table) for table in seen.tables]))
        people = None if seen.people is None else np.split(seen.people, ends[:-1])[largest]
        prepared = prepare(self._fold.source, Target(seen.tables[largest], None, None, None, people), self._options)
        problem = prepared.problem
        if len(seen.tables) > 1:
            problem = self._problem(problem, target=_features(prepared.encoding, seen))
        return Encoded(problem, prepared.encoding, _features(prepared.encoding, self._fold.scored))

    def _problem(
        self, known: Problem, target: Matrix | None = None, group: Array | None = None, totals: Totals | None = None
    ) -> Problem:
        source = self._fold.source
        assert self._fold.seen is not None
        problem = build_problem(
            known.source,
            source.labels,
            domain=source.domains,
            target=known.target if target is None else target,
            group=group,
            totals=totals,
            people=source.people,
            target_people=self._fold.seen.people,
        )
        return replace(problem, domain_names=known.domain_names, columns=known.columns, histogram=known.histogram)

    def _release(self, setting: Setting) -> tuple[Array, Totals]:
        """Each seen row's group, or -1, and their totals. Every method gets the same, whichever others run."""
        assert self._fold.seen is not None
        group = self._group(setting)
        known = self._with_target.problem.classes
        codes, classes = distinct_names(np.concatenate([known, self._fold.seen.labels]))
        counts = np.zeros((group.max() + 1, len(classes)))
        np.add.at(counts, (group[group >= 0], codes[len(known) :][group >= 0]), 1)
        noise = 0.0
        if setting.epsilon is not None:
            rng = np.random.default_rng([self._fold.seed, setting.size or 0, round(1000 * setting.epsilon)])
            counts, noise = simulate_release(counts, setting.epsilon, rng)
        return np.where(group >= 0, group, np.nan), Totals(tuple(range(len(counts))), tuple(classes), counts, noise)

    def _group(self, setting: Setting) -> Array:
        target = self._with_target.problem.target
        assert target is not None
        if setting.told == "labels":
            return np.arange(target.shape[0])
        if setting.size is None:
            return distinct_names(self._fold.group)[0]
        if setting.size not in self._groups:
            rng = np.random.default_rng([self._fold.seed, setting.size])
            self._groups[setting.size] = GROUPINGS[self._by](target, setting.size, rng)
        return self._groups[setting.size]


def _features(encoding: AnyEncoding, rows: Source) -> Matrix:
    return stack_rows([encoding.transform(table) for table in rows.tables])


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
class Experiment:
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
        encoded = simulation.encoded(NOTHING)
        started = time.process_time()
        predictor = learn(self._estimator(CEILING.method), encoded.problem).predictor
        seconds = time.process_time() - started
        return predictor.scores(simulation.seen_without_target), predictor.scores(encoded.scored), seconds

    def _run_trial(
        self, fold: Fold, trial: Trial, simulation: Simulation, unadapted: Callable[[], tuple[Array, Array, float]]
    ) -> Outcome:
        estimator = None if trial.method == SHIFT else self._estimator(trial.method)
        takes_labels = trial.setting.told == "labels" and getattr(estimator, "needs_target_labels", False)
        try:
            with gather_messages() as messages, warnings.catch_warnings(action="ignore", category=AfieldWarning):
                encoded = simulation.encoded(ROWS if takes_labels else trial.setting)
            with gather_messages(), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                if estimator is None:
                    seen, logits, seconds = unadapted()
                    classes = simulation.encoded(NOTHING).problem.classes
                    logits = logits + _logit_shift(seen, classes, encoded.problem)
                else:
                    started = time.process_time()
                    fitted = learn(estimator, encoded.problem, fold.seen.labels if takes_labels and fold.seen else None)
                    seconds = time.process_time() - started
                    classes = encoded.problem.classes
                    logits = fitted.predictor.scores(encoded.scored)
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
