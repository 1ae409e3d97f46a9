"""Classifiers for a population you have no labels for."""

from importlib import import_module
from typing import TYPE_CHECKING

from afield.errors import AfieldWarning, InputError

if TYPE_CHECKING:
    from afield.totals.totals import Totals as Totals
    from afield.totals.totals import TotalsTable as TotalsTable

__version__ = "0.2.0"

# Public names load on first use, so that the command line starts at once.
_HOMES = {
    "AutoClassifier": "afield.learners.auto.estimator",
    "DomainAdaptationMachine": "afield.learners.dam.estimator",
    "LowRankExemplarClassifier": "afield.learners.exemplars.estimator",
    "Model": "afield.model.model",
    "MultiSourceTransferSVM": "afield.learners.multistlp.estimator",
    "Reading": "afield.io.options",
    "SourceOnlyClassifier": "afield.learners.source.estimator",
    "TallyClassifier": "afield.learners.tally.estimator",
    "Totals": "afield.totals.totals",
    "TotalsTable": "afield.totals.totals",
    "as_totals": "afield.totals.totals",
    "compare": "afield.evaluation.comparison.compare",
    "embed": "afield.embedding.embed",
    "estimate": "afield.evaluation.estimate",
    "evaluate": "afield.evaluation.evaluate",
    "fit": "afield.fitting.fit",
    "form_groups": "afield.privacy.grouping",
    "load": "afield.model.model",
    "read_totals": "afield.totals.reading",
    "release_totals": "afield.privacy.release",
}
_SUBMODULES = ("baselines", "model_selection", "plots")

__all__ = ["AfieldWarning", "InputError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return import_module(f"afield.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'afield' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
