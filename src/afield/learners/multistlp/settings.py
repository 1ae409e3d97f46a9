"""The choices that MultiSTLP and its baselines make, checked. The estimator's docstring explains each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afield.learners.parameters import check_choice, check_count, check_number

CHOICES = {
    "kernel": ("auto", "linear", "rbf"),
    "solver": ("auto", "smo", "descent"),
    "preprocess": ("auto", None),
    "mean_matching": ("cost", "features", None),
    "costs": ("auto", "adapted", "fixed"),
    "coupling": ("weighted", "literal"),
    "intercept": ("shares", "quantile", "solver"),
    "representatives": (True, False),
    "exact_kernel": (True, False),
    "keep_source_rows": (True, False),
}


@dataclass(frozen=True)
class Settings:
    C_source: float = 10.0
    C_target: float = 30.0
    transfer: float = 10.0
    tolerance: float = 0.03
    kernel: str = "auto"
    width: float | None = None
    preprocess: str | None = "auto"
    costs: str = "auto"
    representatives: bool = False
    mean_matching: str | None = None
    matching_ridge: float = 100.0
    source_weighting: str | Sequence[float] = "uniform"
    coupling: str = "weighted"
    intercept: str = "shares"
    solver: str = "auto"
    tol: float | None = None
    exact_kernel: bool = False
    keep_source_rows: bool = False
    random_state: int | None = 0
    n_jobs: int | None = -1

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        if np.ndim(self.source_weighting) == 1:
            for weight in self.source_weighting:
                check_number("Each weight in source_weighting", weight, zero=True)
        else:
            check_choice("source_weighting", self.source_weighting, ("agreement", "eq11", "smooth", "uniform"))
        for name in ("C_source", "C_target"):
            check_number(name, getattr(self, name))
        for name in ("transfer", "tolerance", "matching_ridge"):
            check_number(name, getattr(self, name), zero=True)
        for name in ("width", "tol"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        check_count("n_jobs", self.n_jobs, others=(-1, None))

    @property
    def adapts_costs(self) -> bool:
        return self.costs == "adapted" or (self.costs == "auto" and self.preprocess is not None)
