"""Outcomes gathered by trial, and the two answers: which method, and whether totals are worth asking for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.errors import InputError
from afield.evaluation.comparison.plan import CEILING, FLOOR, SHIFT, Trial
from afield.evaluation.comparison.trials import Outcome
from afield.evaluation.metrics import Predictions
from afield.messages import counted, joined
from afield.numerics.intervals import Z
from afield.report.text import SCORES

LEAST_CLEAR_GAIN = 0.005

DEFAULT = "auto"
OPENINGS = {
    "nothing": "With nothing from the target",
    "rows": "With its unlabelled rows",
    "totals": "With totals, averaged over the kinds tried",
    "labels": "With its true labels",
}
# Coarser groups will do if they keep this much of the gain that the best ones bring, or are not clearly behind.
KEPT_GAIN = 0.8
NOTABLE_BRIER = 0.9
NOTABLE_LOSS = 0.02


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
    def signed_score(self) -> float:
        """The score, signed so that more is better."""
        return self.sign * self.score

    def wins(self, other: "PairedScore") -> int:
        return sum(gap.mean() > 1e-12 for gap in self._gaps(other))

    def clearly_beats(self, other: "PairedScore") -> bool:
        """By more than the luck of which rows were scored, by enough to matter, and on half the targets or more."""
        gaps = self._gaps(other)
        error = np.sqrt(sum(gap.var() / len(gap) for gap in gaps)) / len(gaps)
        return bool(
            self.signed_score - other.signed_score > max(Z * error, LEAST_CLEAR_GAIN)
            and 2 * self.wins(other) >= len(gaps)
        )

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


class Conclusions:
    """Drawn from the trials that ran on every domain, as other means are not comparable."""

    def __init__(self, results: Sequence[Result], metric: str, positive: int | None = None) -> None:
        self._results = {result.trial: result for result in results if not result.errors}
        self._metric = metric
        self._positive = positive
        self._floor = self.paired(FLOOR)

    def paired(self, *trials: Trial) -> PairedScore:
        return PairedScore.of([self._results[trial] for trial in trials], self._metric, self._positive)

    def trials(self, told: str, method: str | None = None) -> list[Trial]:
        return [trial for trial in self._results if trial.setting.told == told and method in (None, trial.method)]

    def by_method(self, told: str) -> dict[str, PairedScore]:
        """The methods but the baselines, averaged over settings. One that failed in more than others did is left out.

        With real groups, simulated ones do not count.
        """
        methods = dict.fromkeys(trial.method for trial in self.trials(told) if trial != FLOOR and trial.method != SHIFT)
        is_real = any(trial.setting.size is None for trial in self.trials(told))
        settings = {
            method: [trial.setting for trial in self.trials(told, method) if not (is_real and trial.setting.size)]
            for method in methods
        }
        most = max(settings.values(), key=len, default=[])
        return {
            method: self.paired(*(Trial(method, setting) for setting in most))
            for method in methods
            if most and settings[method] == most
        }

    def with_totals(self, epsilon: float | None = None) -> Trial | None:
        """The chosen method on the real groups; with none, on the simulated ones that did best."""
        method = self.chosen("totals")
        trials = [trial for trial in self.trials("totals", method) if method and trial.setting.epsilon == epsilon]
        return max(
            trials, key=lambda trial: (trial.setting.size is None, self.paired(trial).signed_score), default=None
        )

    def ceiling(self) -> float | None:
        return self.paired(CEILING).score if CEILING in self._results else None

    def best_without_totals(self) -> Trial:
        return max(self.trials("nothing") + self.trials("rows"), key=lambda trial: self.paired(trial).signed_score)

    def chosen(self, told: str) -> str | None:
        """The default method, unless another clearly beat it."""
        scores = self.by_method(told)
        best = max(scores, key=lambda method: scores[method].signed_score, default=None)
        if best is not None and DEFAULT in scores and not scores[best].clearly_beats(scores[DEFAULT]):
            return DEFAULT
        return best

    def which_method(self) -> list[str]:
        floor = f"A model of the sources alone reaches {self._text(self._floor.score)} {SCORES[self._metric].name}."
        return [floor, *(self._best_when(told) for told in OPENINGS if self._has_rivals(told))]

    def verdict(self) -> str | None:
        """Whether exact totals helped: "yes", "no" or "unclear". None if no method that uses them ran."""
        if (trial := self.with_totals()) is None:
            return None
        own = self.paired(trial)
        without = self.paired(self.best_without_totals())
        return "yes" if own.clearly_beats(without) else "no" if without.clearly_beats(own) else "unclear"

    def whether_totals(self) -> list[str]:
        if (exact := self.with_totals()) is None:
            return ["No method that uses totals gave a result, so this comparison cannot say."]
        without = self.paired(self.best_without_totals())
        sentences = [self._exact(exact, without), *self._beside_the_shift(exact), *self._how_fine(exact, without)]
        for epsilon in dict.fromkeys(trial.setting.epsilon for trial in self.trials("totals")):
            if epsilon is not None and (noisy := self.with_totals(epsilon)) is not None:
                sentences.append(self._noisy(noisy, without))
        if (ceiling := self.ceiling()) is not None:
            sentences.append(f"Each row's true label, in place of totals, gave {self._text(ceiling)}.")
        if exact.setting.size:
            sentences.append("These groups were simulated. Real ones may teach less, or harm: try yours with --group.")
        return sentences

    def _text(self, score: float) -> str:
        return SCORES[self._metric].text(score)

    def _has_rivals(self, told: str) -> bool:
        return any(trial not in (FLOOR, CEILING) for trial in self.trials(told))

    def _best_when(self, told: str) -> str:
        scores = self.by_method(told)
        method = self.chosen(told)
        assert method is not None
        own = scores.pop(method)
        opening = OPENINGS[told]
        default = f" The default, {DEFAULT}, gave {self._text(scores[DEFAULT].score)}." if DEFAULT in scores else ""
        if self._floor.clearly_beats(own):
            return f"{opening}, use source: {method} fell to {self._text(own.score)}.{default}"
        ahead = f"ahead of the sources alone on {own.wins(self._floor)} of {counted(len(own.terms), 'target')}"
        if not own.clearly_beats(self._floor):
            return f"{opening}, there was no clear gain: {method} came to {self._text(own.score)}, {ahead}.{default}"
        if method == DEFAULT:
            level = own.signed_score + LEAST_CLEAR_GAIN
            higher = [
                f"{name} ({self._text(other.score)})" for name, other in scores.items() if other.signed_score > level
            ]
            rivals = f" It was not clearly beaten by {joined(higher, conjunction='or')}." if higher else ""
            return f"{opening}, keep the default, {DEFAULT}: {self._text(own.score)}, {ahead}.{rivals}"
        return f"{opening}, use {method}: {self._text(own.score)}, {ahead}.{default}"

    def _exact(self, trial: Trial, without: PairedScore) -> str:
        best = self.paired(trial)
        pair = (self.best_without_totals(), trial)
        figures = (
            f"exact totals for {trial.setting.groups} gave {self._text(best.score)} with {trial.method}, against "
            f"{self._text(without.score)} for the best method without totals"
        )
        if self.verdict() == "no":
            return f"No: {figures}. They did harm on {without.wins(best)} of {counted(len(best.terms), 'target')}."
        if self.verdict() == "unclear":
            before, after = (self._mean(trial, "brier") for trial in pair)
            sharper = f" They do give better probabilities: the Brier score fell from {before:.3f} to {after:.3f}."
            opening = "Not clearly: at best," if trial.setting.size else "Not clearly:"
            return f"{opening} {figures}.{sharper if after < NOTABLE_BRIER * before else ''}"
        before, after = (self._mean(trial, "balanced_accuracy") for trial in pair)
        cost = f" But balanced accuracy fell from {before:.1%} to {after:.1%}: the rarer classes were found less often."
        helped = f"They helped on {best.wins(without)} of {counted(len(best.terms), 'target')}."
        return f"Yes: {figures}. {helped}{cost if after < before - NOTABLE_LOSS else ''}"

    def _beside_the_shift(self, trial: Trial) -> list[str]:
        if Trial(SHIFT, trial.setting) not in self._results:
            return []
        own = self.paired(trial)
        shift = self.paired(Trial(SHIFT, trial.setting))
        outcome = f"so {trial.method} added nothing clear"
        if own.clearly_beats(shift):
            outcome = f"which {trial.method} clearly beat"
        elif shift.clearly_beats(own):
            outcome = f"which is clearly better than {trial.method}"
        return [f"A logit shift to the same totals' overall shares gave {self._text(shift.score)}, {outcome}."]

    def _how_fine(self, exact: Trial, without: PairedScore) -> list[str]:
        trials = [trial for trial in self.trials("totals", exact.method) if trial.setting.epsilon is None]
        sized = {trial.setting.size: self.paired(trial) for trial in trials if trial.setting.size}
        figures = joined([f"{self._text(one.score)} at {size:,}" for size, one in sized.items()], most=10)
        if sized and not exact.setting.size:
            return [f"Simulated groups, which need not behave like yours, gave {figures} rows a group."]
        useful = {size: one for size, one in sized.items() if one.clearly_beats(without)}
        if len(sized) < 2 or not useful:
            return []
        best = max(useful.values(), key=lambda one: one.signed_score)
        enough = without.signed_score + KEPT_GAIN * (best.signed_score - without.signed_score)
        size = max(size for size, one in useful.items() if one.signed_score >= enough or not best.clearly_beats(one))
        advice = f"Groups of about {size:,} rows are fine enough"
        if size == min(sized):
            advice = f"Finer groups taught more, so ask for about {size:,} rows a group"
        return [f"{advice}: the scores were {figures}."]

    def _noisy(self, trial: Trial, without: PairedScore) -> str:
        own = self.paired(trial)
        verdict = "a clear gain" if own.clearly_beats(without) else "no clear gain"
        return (
            f"With the noise of a private release at epsilon {trial.setting.epsilon:g}, {trial.setting.groups} gave "
            f"{self._text(own.score)}, which is {verdict} on having no totals."
        )

    def _mean(self, trial: Trial, metric: str) -> float:
        return float(self._results[trial].by_domain(None)[metric].mean())
