"""The problem that each setting poses in one fold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from afield.arrays import Array, Matrix
from afield.encoding.features import ColumnOptions
from afield.encoding.scores import AnyEncoding
from afield.evaluation.folds import Fold
from afield.evaluation.settings import Setting
from afield.fitting.inputs import Source, Target
from afield.fitting.preparation import prepare
from afield.names import distinct_names
from afield.numerics.matrices import stack_rows
from afield.privacy.grouping import GROUPINGS
from afield.privacy.noise import simulate_release
from afield.problem.building import build_problem
from afield.problem.problem import Problem
from afield.totals.totals import Totals


@dataclass(frozen=True, eq=False)
class Encoded:
    problem: Problem  # with no totals
    encoding: AnyEncoding
    scored: Matrix


class Simulation:
    """Encodes a fold as `afield.fit` would, and releases totals as the holder of its labels would."""

    def __init__(self, fold: Fold, options: ColumnOptions, by: str) -> None:
        self._fold, self._options, self._by = fold, options, by
        self._groups: dict[int, Array] = {}

    def posed(self, setting: Setting) -> Encoded:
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
        return replace(problem, domain_names=known.domain_names, columns=known.columns)

    def _release(self, setting: Setting) -> tuple[Array, Totals]:
        """Each seen row's group, or -1, and their totals. Every method gets the same, whichever others run."""
        assert self._fold.seen is not None
        group, known = self._group(setting), self._with_target.problem.classes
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
