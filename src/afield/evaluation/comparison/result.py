"""What `afield.compare` returns."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from afield.arrays import Array
from afield.evaluation.comparison.conclusions import Conclusions, Result
from afield.evaluation.comparison.plan import CEILING, FLOOR, SHIFT, Trial
from afield.evaluation.metrics import METRICS
from afield.io.outputs import check_outputs
from afield.messages import counted, quoted
from afield.names import name_text
from afield.report.text import SCORES, aligned, number, point, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from afield.report.comparison import ComparisonView

TITLES = {name: SCORES[name].title for name in METRICS} | {"balanced_accuracy": "Balanced", "brier": "Brier"}
HEADER = ("Told of the target", "Method", *TITLES.values(), "Seconds")
NUMBER_FORMATS = {**{name: SCORES[name].number_format for name in METRICS}, "seconds": ".2f"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `afield.compare` returns. Print it for the table and the answers.

    Attributes
    ----------
    failures : list of str
        A sentence for each method that failed.
    """

    results: Sequence[Result]
    classes: Array
    positive: int | None
    metric: str
    by: str
    label: str | None
    notes: Sequence[str]
    warnings: Sequence[str]
    failures: Sequence[str]
    files: Sequence[Any]  # those that were read, which it must never overwrite

    @cached_property
    def conclusions(self) -> Conclusions:
        return Conclusions(self.results, self.metric, self.positive)

    @property
    def which_method(self) -> list[str]:
        """The answer to which method to use, as sentences."""
        return self.conclusions.which_method()

    @property
    def whether_totals(self) -> list[str]:
        """The answer to whether totals are worth asking for, as sentences."""
        return self.conclusions.whether_totals()

    @property
    def verdict(self) -> str | None:
        """Whether exact totals helped: "yes", "no" or "unclear"; None if no method used them."""
        return self.conclusions.verdict()

    @property
    def domains(self) -> list[str]:
        """The names of the held-out targets."""
        return list(self.results[0].predictions)

    @property
    def by_domain(self) -> pd.DataFrame:
        """A row of scores for each setting, method and held-out target."""
        return pd.DataFrame(
            _keys(result) | row for result in self.results for row in result.by_domain(self.positive).to_dict("records")
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each setting and method, with means over the held-out targets; NaN where it failed on any."""
        return pd.DataFrame(_keys(result) | self._means(result) for result in self.results)

    def _cells(self) -> list[list[str]]:
        """The table as text, under HEADER. A setting is named on its first row."""
        rows = []
        previous = None
        for result in self.results:
            setting = result.trial.setting
            means = self._means(result)
            scores = [number(means[name], spec) for name, spec in NUMBER_FORMATS.items()]
            rows.append([str(setting) if setting != previous else "", result.trial.method, *scores])
            rows[-1][2] = "failed" if result.errors else rows[-1][2]
            previous = setting
        return rows

    def _procedure(self) -> str:
        return (
            f"Held-out domains made {counted(len(self.domains), 'target')}: {quoted(*self.domains)}. Models saw at "
            "most one half of a target and were scored on the other. The targets count equally."
        )

    def _legend(self) -> str:
        whose = (
            "means over classes" if self.positive is None else f"for {quoted(name_text(self.classes[self.positive]))}"
        )
        groups = (
            "Simulated groups hold similar rows, as afield group forms them; arbitrary ones (--by random) teach less."
            if self.by == "similarity"
            else "Simulated groups were drawn at random; groups of similar rows usually teach more."
        )
        is_simulated = any(result.trial.setting.size for result in self.results)
        return (
            f"Recall, precision and AUC are {whose}. Skill is the share by which the Brier score beats that of the "
            f"true class shares. Seconds are for one fit on one thread. {groups * is_simulated}"
        ).strip()

    def plot(self, ax: "Axes") -> "Axes":
        """Draw the score against the size of the groups on a Matplotlib axis, and return the axis."""
        from afield.report.comparison import draw_sizes

        draw_sizes(self._view(), ax)
        return ax

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from afield.report.comparison import write_comparison

        check_outputs([path], self.files)
        write_comparison(path, self._view())

    def to_dict(self) -> dict[str, Any]:
        """The tables and the answers, for JSON."""
        return {
            "domains": self.domains,
            "classes": self.classes.tolist(),
            "positive": None if self.positive is None else self.classes.tolist()[self.positive],
            "metric": self.metric,
            "verdict": self.verdict,
            "which_method": self.which_method,
            "whether_totals": self.whether_totals,
            "table": json.loads(self.table.to_json(orient="records")),
            "by_domain": json.loads(self.by_domain.to_json(orient="records")),
            "failures": list(self.failures),
            "warnings": list(self.warnings),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        parts = [
            wrapped(self._procedure()),
            aligned(HEADER, self._cells(), left=2),
            wrapped(self._legend()),
            *map(wrapped, self.failures),
            "\n".join(["Which method?", *map(point, self.which_method)]),
            "\n".join(["Is it worth asking for totals?", *map(point, self.whether_totals)]),
        ]
        return "\n\n".join(parts)

    def _view(self) -> "ComparisonView":
        from afield.report.comparison import ComparisonView
        from afield.report.page import Table

        found = self.conclusions
        style = SCORES[self.metric]
        with_totals = found.with_totals()
        trials = {
            "sources alone": FLOOR,
            "best without totals": found.best_without_totals(),
            SHIFT: with_totals and Trial(SHIFT, with_totals.setting),
            "with totals": with_totals,
            "true labels": CEILING,
        }
        ran = [result.trial for result in self.results if not result.errors]
        stages = {name: found.paired(trial) for name, trial in trials.items() if trial and trial in ran}
        by_size: dict[float | None, dict[int, float]] = {}
        for trial in found.trials("totals", with_totals.method) if with_totals else ():
            if trial.setting.size:
                by_size.setdefault(trial.setting.epsilon, {})[trial.setting.size] = found.paired(trial).score
        floor = stages["sources alone"]
        targets = [
            [name, f"{len(terms):,}", *(style.text(one.terms[name].mean()) for one in stages.values())]
            for name, terms in floor.terms.items()
        ]
        return ComparisonView(
            label=self.label,
            metric=style,
            procedure=self._procedure(),
            legend=self._legend(),
            which_method=self.which_method,
            whether_totals=self.whether_totals,
            stages={name: one.score for name, one in stages.items()},
            by_size=by_size,
            gains={
                (method, told): one.signed_score - floor.signed_score
                for told in ("nothing", "rows", "totals", "labels")
                for method, one in found.by_method(told).items()
            },
            domains=Table(["Held out", "Rows scored", *map(str.capitalize, stages)], targets),
            results=Table(HEADER, self._cells()),
            cautions=[*self.failures, *self.warnings],
            notes=self.notes,
        )

    def _means(self, result: Result) -> dict[str, float]:
        if result.errors:
            return dict.fromkeys(NUMBER_FORMATS, np.nan)
        scores = result.by_domain(self.positive)
        # The median, as a process's first fit also loads compiled code.
        return {**scores[list(METRICS)].mean().to_dict(), "seconds": float(scores["seconds"].median())}


def _keys(result: Result) -> dict[str, Any]:
    setting = result.trial.setting
    return {"setting": setting.told, "size": setting.size, "epsilon": setting.epsilon, "method": result.trial.method}
