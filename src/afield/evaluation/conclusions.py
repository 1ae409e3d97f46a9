"""The two answers of a comparison, in sentences: which method, and whether totals are worth asking for."""

from collections.abc import Sequence

from afield.evaluation.results import LEAST_CLEAR_GAIN, Result, Standing
from afield.evaluation.settings import CEILING, FLOOR, Setting, Trial
from afield.report.phrases import counted, joined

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


class Conclusions:
    """Drawn from the trials that ran on every domain, as other means are not comparable."""

    def __init__(self, results: Sequence[Result], metric: str) -> None:
        self._results = {result.trial: result for result in results if not result.errors}
        self._metric = metric
        self._floor = self.standing(FLOOR)

    def standing(self, *trials: Trial) -> Standing:
        return Standing.of([self._results[trial] for trial in trials], self._metric)

    def trials(self, told: str, method: str | None = None) -> list[Trial]:
        return [trial for trial in self._results if trial.setting.told == told and method in (None, trial.method)]

    def by_method(self, told: str) -> dict[str, Standing]:
        """The methods but the floor's, averaged over settings. One that failed in more than others did is left out."""
        methods = dict.fromkeys(trial.method for trial in self.trials(told) if trial != FLOOR)
        settings = {method: {trial.setting for trial in self.trials(told, method)} for method in methods}
        most = max(settings.values(), key=len, default=set())
        return {method: self.standing(*self.trials(told, method)) for method in methods if settings[method] == most}

    def ceiling(self) -> float | None:
        return self.standing(CEILING).score if CEILING in self._results else None

    def best_without_totals(self) -> Trial:
        return max(self.trials("nothing") + self.trials("rows"), key=lambda trial: self.standing(trial).score)

    def chosen(self, told: str) -> str | None:
        """The default method, unless another clearly beat it."""
        standings = self.by_method(told)
        best = max(standings, key=lambda method: standings[method].score, default=None)
        if best is not None and DEFAULT in standings and not standings[best].clearly_beats(standings[DEFAULT]):
            return DEFAULT
        return best

    def which_method(self) -> list[str]:
        floor = f"A model of the sources alone reaches {self._floor.score:.1%} {self._metric.replace('_', ' ')}."
        return [floor, *(self._best_when(told) for told in OPENINGS if self._has_rivals(told))]

    def whether_totals(self) -> list[str]:
        method = self.chosen("totals")
        if method is None:
            return ["No method that uses totals gave a result, so this comparison cannot say."]
        tried = {trial.setting: self.standing(trial) for trial in self.trials("totals", method)}
        without = self.standing(self.best_without_totals())
        sentences = []
        for epsilon in dict.fromkeys(setting.epsilon for setting in tried):
            alike = {setting: standing for setting, standing in tried.items() if setting.epsilon == epsilon}
            if epsilon is None:
                sentences += [self._exact(method, alike, without), *self._how_fine(alike, without)]
            else:
                sentences.append(_noisy(alike, without))
        ceiling = self.ceiling()
        return sentences + (
            [] if ceiling is None else [f"Each row's true label, in place of totals, gave {ceiling:.1%}."]
        )

    def _has_rivals(self, told: str) -> bool:
        return any(trial not in (FLOOR, CEILING) for trial in self.trials(told))

    def _best_when(self, told: str) -> str:
        standings, method = self.by_method(told), self.chosen(told)
        assert method is not None
        own, opening = standings.pop(method), OPENINGS[told]
        default = f" The default, {DEFAULT}, gave {standings[DEFAULT].score:.1%}." if DEFAULT in standings else ""
        if self._floor.clearly_beats(own):
            return f"{opening}, use source: {method} fell to {own.score:.1%}.{default}"
        ahead = f"ahead of the sources alone on {own.wins(self._floor)} of {counted(len(own.credits), 'domain')}"
        if not own.clearly_beats(self._floor):
            return f"{opening}, there was no clear gain: {method} came to {own.score:.1%}, {ahead}.{default}"
        if method == DEFAULT:
            level = own.score + LEAST_CLEAR_GAIN
            higher = [f"{name} ({other.score:.1%})" for name, other in standings.items() if other.score > level]
            rivals = f" It was not clearly beaten by {joined(higher, conjunction='or')}." if higher else ""
            return f"{opening}, keep the default, {DEFAULT}: {own.score:.1%}, {ahead}.{rivals}"
        return f"{opening}, use {method}: {own.score:.1%}, {ahead}.{default}"

    def _exact(self, method: str, tried: dict[Setting, Standing], without: Standing) -> str:
        setting = max(tried, key=lambda one: tried[one].score)
        best, pair = tried[setting], (self.best_without_totals(), Trial(method, setting))
        figures = (
            f"exact totals for {setting.groups} gave {best.score:.1%} with {method}, against {without.score:.1%} "
            "for the best method without totals"
        )
        if not best.clearly_beats(without):
            before, after = (self._mean(trial, "brier") for trial in pair)
            sharper = f" They do give better probabilities: the Brier score fell from {before:.3f} to {after:.3f}."
            return f"Not clearly: at best, {figures}.{sharper if after < NOTABLE_BRIER * before else ''}"
        before, after = (self._mean(trial, "balanced_accuracy") for trial in pair)
        cost = f" But balanced accuracy fell from {before:.1%} to {after:.1%}: the rarer classes were found less often."
        helped = f"They helped on {best.wins(without)} of {counted(len(best.credits), 'domain')}."
        return f"Yes: {figures}. {helped}{cost if after < before - NOTABLE_LOSS else ''}"

    def _how_fine(self, tried: dict[Setting, Standing], without: Standing) -> list[str]:
        sized = {setting.size: standing for setting, standing in tried.items() if setting.size}
        own = [f"Your own groups gave {one.score:.1%}." for setting, one in tried.items() if sized and not setting.size]
        useful = {size: standing for size, standing in sized.items() if standing.clearly_beats(without)}
        if len(sized) < 2 or not useful:
            return own
        best = max(useful.values(), key=lambda standing: standing.score)
        enough = without.score + KEPT_GAIN * (best.score - without.score)
        size = max(size for size, one in useful.items() if one.score >= enough or not best.clearly_beats(one))
        advice = f"Groups of about {size:,} rows are fine enough"
        if size == min(sized):
            advice = f"Finer groups taught more, so ask for about {size:,} rows a group"
        figures = joined([f"{standing.score:.1%} at {size:,}" for size, standing in sized.items()], most=10)
        return [f"{advice}: the scores were {figures}.", *own]

    def _mean(self, trial: Trial, metric: str) -> float:
        return float(self._results[trial].by_domain(None)[metric].mean())


def _noisy(tried: dict[Setting, Standing], without: Standing) -> str:
    setting = max(tried, key=lambda one: tried[one].score)
    verdict = "a clear gain" if tried[setting].clearly_beats(without) else "no clear gain"
    gave = "did best" if len(tried) > 1 else "gave"
    return (
        f"With the noise of a private release at epsilon {setting.epsilon:g}, {setting.groups} {gave}"
        f"{':' if len(tried) > 1 else ''} {tried[setting].score:.1%}, which is {verdict} on having no totals."
    )
