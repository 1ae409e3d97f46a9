"""TSVM-GP: transfer from one source to a target known by its totals."""

import numpy as np

from afield.learners.base import Learned, Learner
from afield.learners.multistlp.group_targets import pooled_groups
from afield.learners.multistlp.method import fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class GroupTransferSVM(Learner):
    """TSVM-GP, the transfer SVM with group probabilities (Ni et al. 2018).

    We had only the paper's conclusions, so this is our reconstruction: MultiSTLP with one source and no row weights,
    to which that method's dual reduces. Several sources are pooled. `representatives=True` gives the scalable
    variant. The parameters are those of `MultiSourceTransferSVM`.
    """

    needs_target = needs_totals = True

    def __init__(
        self,
        *,
        C_source: float = 10.0,
        C_target: float = 30.0,
        transfer: float = 10.0,
        tolerance: float = 0.03,
        kernel: str = "auto",
        width: float | None = None,
        preprocess: str | None = "auto",
        costs: str = "auto",
        representatives: bool = False,
        intercept: str = "shares",
        tol: float | None = None,
        exact_kernel: bool = False,
        keep_source_rows: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.C_source = C_source
        self.C_target = C_target
        self.transfer = transfer
        self.tolerance = tolerance
        self.kernel = kernel
        self.width = width
        self.preprocess = preprocess
        self.costs = costs
        self.representatives = representatives
        self.intercept = intercept
        self.tol = tol
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        assert problem.groups is not None
        fitted = fit_transfer(
            problem, pooled_groups(problem.groups), [np.arange(len(problem.labels))], Settings(**self.get_params())
        )
        return fitted.learned(Findings(f"{fitted.kind}, fitted by TSVM-GP to the pooled sources and the totals."))
