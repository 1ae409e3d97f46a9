"""Outcomes gathered by trial, and the difference between two trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.evaluation.intervals import Z
from afield.evaluation.metrics import Marks
from afield.evaluation.settings import Trial
from afield.evaluation.trials import Outcome

LEAST_CLEAR_GAIN = 0.005


@dataclass(frozen=True, eq=False)
class Result:
    """One trial, on the domains where none of its fits failed."""

    trial: Trial
    marks: dict[str, Marks]  # by domain, with rows in the same order for every trial
    seconds: dict[str, float]
    errors: dict[str, str]

    def by_domain(self, positive: int | None) -> pd.DataFrame:
        return pd.DataFrame(
            {"domain": name, "rows": len(marks.truth), **marks.scores(positive), "seconds": self.seconds[name]}
            for name, marks in self.marks.items()
        )


@dataclass(frozen=True, eq=False)
class Standing:
    """A score in which each domain counts equally, kept row by row so that two can be compared in pairs."""

    credits: tuple[Array, ...]

    @classmethod
    def of(cls, results: Sequence[Result], metric: str) -> "Standing":
        """The mean of results that cover the same domains."""
        names = results[0].marks
        return cls(tuple(np.mean([one.marks[name].credit(metric) for one in results], axis=0) for name in names))

    @property
    def score(self) -> float:
        return float(np.mean([credit.mean() for credit in self.credits]))

    def wins(self, other: "Standing") -> int:
        return sum(gap.mean() > 1e-12 for gap in self._gaps(other))

    def clearly_beats(self, other: "Standing") -> bool:
        """By more than the luck of which rows were scored, by enough to matter, and on half the domains or more."""
        gaps = self._gaps(other)
        error = np.sqrt(sum(gap.var() / len(gap) for gap in gaps)) / len(gaps)
        return bool(self.score - other.score > max(Z * error, LEAST_CLEAR_GAIN) and 2 * self.wins(other) >= len(gaps))

    def _gaps(self, other: "Standing") -> list[Array]:
        return [ours - theirs for ours, theirs in zip(self.credits, other.credits, strict=True)]


def gather(outcomes: Sequence[Outcome], trials: Sequence[Trial]) -> list[Result]:
    folds: dict[Trial, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        folds[outcome.trial][outcome.fold].append(outcome)
    results = []
    for trial in trials:
        errors = {name: one.error for name, parts in folds[trial].items() for one in parts if one.error is not None}
        sound = {name: parts for name, parts in folds[trial].items() if name not in errors}
        seconds = {name: min(one.seconds for one in parts) for name, parts in sound.items()}
        results.append(Result(trial, {name: _joined(parts) for name, parts in sound.items()}, seconds, errors))
    return results


def _joined(outcomes: Sequence[Outcome]) -> Marks:
    parts = [one.marks for one in outcomes if one.marks is not None]
    order = np.argsort(np.concatenate([one.positions for one in outcomes]))
    columns = zip(*((part.truth, part.predicted, part.squared_error) for part in parts), strict=True)
    truth, predicted, squared_error = (np.concatenate(column)[order] for column in columns)
    return Marks(truth, predicted, squared_error, parts[0].classes)
