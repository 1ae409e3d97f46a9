"""Outcomes gathered by trial, and the difference between two trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError
from afield.evaluation.metrics import Predictions
from afield.evaluation.settings import Trial
from afield.evaluation.trials import Outcome
from afield.numerics.intervals import Z

LEAST_CLEAR_GAIN = 0.005


@dataclass(frozen=True, eq=False)
class Result:
    """One trial, on the domains where none of its fits failed."""

    trial: Trial
    predictions: dict[str, Predictions]  # by domain, with rows in the same order for every trial
    seconds: dict[str, float]
    errors: dict[str, str]

    def by_domain(self, positive: int | None) -> pd.DataFrame:
        return pd.DataFrame(
            {"domain": name, "rows": len(own.truth), **own.scores(positive), "seconds": self.seconds[name]}
            for name, own in self.predictions.items()
        )


@dataclass(frozen=True, eq=False)
class PairedScore:
    """A score in which each target counts equally, kept row by row so that two can be compared in pairs."""

    terms: dict[str, Array]  # for each target that has the score
    sign: int  # -1 if less is better

    @classmethod
    def of(cls, results: Sequence[Result], metric: str, positive: int | None) -> "PairedScore":
        """The mean of results that cover the same targets."""
        terms = {
            name: np.mean([one.predictions[name].terms(metric, positive) for one in results], axis=0)
            for name in results[0].predictions
        }
        known = {name: own for name, own in terms.items() if not np.isnan(own[0])}
        if not known:
            raise InputError(f"No held-out target has the classes that {metric} needs. Use --metric accuracy.")
        return cls(known, -1 if metric == "log_loss" else 1)

    @property
    def score(self) -> float:
        return float(np.mean([own.mean() for own in self.terms.values()]))

    @property
    def merit(self) -> float:
        """The score, signed so that more is better."""
        return self.sign * self.score

    def wins(self, other: "PairedScore") -> int:
        return sum(gap.mean() > 1e-12 for gap in self._gaps(other))

    def clearly_beats(self, other: "PairedScore") -> bool:
        """By more than the luck of which rows were scored, by enough to matter, and on half the targets or more."""
        gaps = self._gaps(other)
        error = np.sqrt(sum(gap.var() / len(gap) for gap in gaps)) / len(gaps)
        return bool(self.merit - other.merit > max(Z * error, LEAST_CLEAR_GAIN) and 2 * self.wins(other) >= len(gaps))

    def _gaps(self, other: "PairedScore") -> list[Array]:
        return [self.sign * (ours - other.terms[name]) for name, ours in self.terms.items()]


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


def _joined(outcomes: Sequence[Outcome]) -> Predictions:
    parts = [one.predictions for one in outcomes if one.predictions is not None]
    order = np.argsort(np.concatenate([one.positions for one in outcomes]))
    columns = zip(*((part.truth, part.predicted, part.proba) for part in parts), strict=True)
    return Predictions(*(np.concatenate(column)[order] for column in columns))
