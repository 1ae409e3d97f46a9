"""The methods that have a name."""

from importlib import import_module
from typing import Any

from afield.errors import InputError

# Each name's module under afield.learners, and its estimator.
METHODS = {
    "auto": ("auto.estimator", "AutoClassifier"),
    "source": ("source.estimator", "SourceOnlyClassifier"),
    "tally": ("tally.estimator", "TallyClassifier"),
    "exemplars": ("exemplars.estimator", "LowRankExemplarClassifier"),
    "dam": ("dam.estimator", "DomainAdaptationMachine"),
    "multistlp": ("multistlp.estimator", "MultiSourceTransferSVM"),
    "ic-svm": ("baselines.inverse_calibration", "InverseCalibrationSVM"),
    "tsvm-gp": ("baselines.group_transfer", "GroupTransferSVM"),
    "stl-svm": ("baselines.selective_transfer", "SelectiveTransferSVM"),
    "artl": ("baselines.artl", "ARTL"),
    "trgnb": ("baselines.naive_bayes", "GroupTransferNB"),
    "undo-bias": ("baselines.undo_bias", "UndoBiasSVM"),
    "subcategory": ("baselines.subcategory", "SubcategorySVM"),
    "latent-domains": ("baselines.latent_domains", "LatentDomainSVM"),
}

# Those whose every model holds source rows, so that a command which must save one can refuse before it fits.
NEED_SOURCE_ROWS = ("exemplars",)


def estimator_class(name: str) -> Any:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or pass an estimator.")
    module, estimator = METHODS[name]
    return getattr(import_module(f"afield.learners.{module}"), estimator)
