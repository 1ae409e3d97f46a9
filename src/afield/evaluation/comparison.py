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
from afield.evaluation.conclusions import Conclusions
from afield.evaluation.metrics import METRICS
from afield.evaluation.results import Result
from afield.evaluation.text import aligned, number, wrapped
from afield.names import name_text
from afield.outputs import check_outputs
from afield.report.phrases import counted, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADER = ("Told of the target", "Method", "Accuracy", "Balanced", "Recall", "Precision", "Brier", "Seconds")
FORMS = {**dict.fromkeys(METRICS, ".1%"), "brier": ".3f", "seconds": ".2f"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Print it for the table and the answers.

    Attributes
    ----------
    table : a row for each setting and method, with means over the held-out domains; NaN where it failed on any.
    by_domain : the same for each domain.
    which_method, whether_totals : the two answers, as sentences.
    failures : a sentence for each method that failed.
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
        return Conclusions(self.results, self.metric)

    @property
    def which_method(self) -> list[str]:
        return self.conclusions.which_method()

    @property
    def whether_totals(self) -> list[str]:
        return self.conclusions.whether_totals()

    @property
    def domains(self) -> list[str]:
        return list(self.results[0].marks)

    @property
    def by_domain(self) -> pd.DataFrame:
        return pd.DataFrame(
            _keys(result) | row for result in self.results for row in result.by_domain(self.positive).to_dict("records")
        )

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(_keys(result) | self._means(result) for result in self.results)

    def cells(self) -> list[list[str]]:
        """The table as text, under HEADER. A setting is named on its first row."""
        rows, previous = [], None
        for result in self.results:
            setting, means = result.trial.setting, self._means(result)
            scores = [number(means[name], form) for name, form in FORMS.items()]
            rows.append([str(setting) if setting != previous else "", result.trial.method, *scores])
            rows[-1][2] = "failed" if result.errors else rows[-1][2]
            previous = setting
        return rows

    def procedure(self) -> str:
        return (
            f"{counted(len(self.domains), 'domain')} stood in for the target in turn: {quoted(*self.domains)}. Models "
            "saw at most one half of a domain and were scored on the other. The domains count equally."
        )

    def legend(self) -> str:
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
            f"Recall and precision are {whose}. Seconds are for one fit on one thread. {groups * is_simulated}".strip()
        )

    def plot(self, ax: "Axes") -> "Axes":
        """Draw the score against the size of the groups."""
        from afield.evaluation.drawing import draw_sizes

        draw_sizes(self.conclusions, self.metric, ax)
        return ax

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from afield.evaluation.page import write_comparison

        check_outputs([path], self.files)
        write_comparison(path, self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "domains": self.domains,
            "classes": self.classes.tolist(),
            "positive": None if self.positive is None else self.classes.tolist()[self.positive],
            "metric": self.metric,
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
            wrapped(self.procedure()),
            aligned(HEADER, self.cells(), left=2),
            wrapped(self.legend()),
            *map(wrapped, self.failures),
            "\n".join(["Which method?", *map(_point, self.which_method)]),
            "\n".join(["Is it worth asking for totals?", *map(_point, self.whether_totals)]),
        ]
        return "\n\n".join(parts)

    def _means(self, result: Result) -> dict[str, float]:
        if result.errors:
            return dict.fromkeys(FORMS, np.nan)
        scores = result.by_domain(self.positive)
        # The median, as a process's first fit also loads compiled code.
        return {**scores[list(METRICS)].mean().to_dict(), "seconds": float(scores["seconds"].median())}


def _keys(result: Result) -> dict[str, Any]:
    setting = result.trial.setting
    return {"setting": setting.told, "size": setting.size, "epsilon": setting.epsilon, "method": result.trial.method}


def _point(sentence: str) -> str:
    return "- " + wrapped(sentence).replace("\n", "\n  ")
