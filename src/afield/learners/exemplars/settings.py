"""The exemplar estimator's parameters, checked. Its docstring explains each."""

from dataclasses import dataclass

from afield.learners.exemplars.solver import LowRank
from afield.learners.parameters import check_choice, check_count, check_jobs, check_number

# By default an exemplar's negatives together cost this many times C1.
NEGATIVES_TO_POSITIVE = 3.0
# By default lambda1 is this share of C1, far from the values at which exemplars collapse.
LAMBDA1_TO_C1 = 0.03
LAMBDA2_TO_LAMBDA1 = 0.1
# The default bound on exemplars is a fifth of the rows within this range, while their weights stay few enough.
EXEMPLARS_RANGE = (6000, 20_000)
MOST_WEIGHTS = 6_000_000


@dataclass(frozen=True)
class Settings:
    C1: float
    C2: float | None
    lambda1: float | None
    lambda2: float | None
    top_k: int | str | None
    preprocess: str | None
    intercept: bool
    loss: str
    solver: str
    max_rounds: int
    tol: float | None
    max_exemplars: int | str | None
    random_state: int | None
    n_jobs: int | None

    def __post_init__(self) -> None:
        check_number("C1", self.C1)
        for name in ("C2", "lambda1", "lambda2", "tol"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), zero=name.startswith("lambda"))
        check_count("top_k", self.top_k, ("auto", None))
        check_count("max_rounds", self.max_rounds)
        check_count("max_exemplars", self.max_exemplars, ("auto", None))
        check_jobs(self.n_jobs)
        check_choice("preprocess", self.preprocess, ("auto", None))
        check_choice("intercept", self.intercept, (True, False))
        check_choice("loss", self.loss, ("logistic", "squared"))
        check_choice("solver", self.solver, ("lbfgs", "alternating"))

    @property
    def low_rank(self) -> LowRank | None:
        """None where the last two terms of Eq. 6 vanish."""
        lambda1 = LAMBDA1_TO_C1 * self.C1 if self.lambda1 is None else self.lambda1
        lambda2 = LAMBDA2_TO_LAMBDA1 * lambda1 if self.lambda2 is None else self.lambda2
        return LowRank(float(lambda1), float(lambda2)) if lambda1 and lambda2 else None

    def negative_cost(self, negatives: float) -> float:
        """C2, for a class whose negatives have this total weight."""
        return NEGATIVES_TO_POSITIVE * self.C1 / negatives if self.C2 is None else self.C2

    def exemplar_count(self, rows: int, features: int) -> int:
        """The most rows to use, of a source of this shape."""
        if self.max_exemplars != "auto":
            return int(self.max_exemplars or rows)
        least, most = EXEMPLARS_RANGE
        return least if self.preprocess is None else max(least, min(rows // 5, most, MOST_WEIGHTS // features))

    def fused_count(self, exemplars: int) -> int:
        """K, for a model with this many exemplars in all."""
        if self.top_k == "auto":
            return max(1, round(exemplars**0.5 / 2))
        return exemplars if self.top_k is None else int(self.top_k)
