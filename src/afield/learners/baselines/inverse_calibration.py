"""IC-SVM: learning from the totals alone."""

from afield.learners.base import Learned, Learner
from afield.learners.multistlp.group_targets import pooled_groups
from afield.learners.multistlp.method import fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.learners.parameters import check_number
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class InverseCalibrationSVM(Learner):
    """IC-SVM (Rueping 2010, "SVM classifier estimation from group probabilities").

    Support vector regression of each group's mean score on the log odds of its share. The sources' labels are not
    used; their rows serve only for the scaling and as landmarks. We follow the account in the MultiSTLP paper
    (its Eq. 7). The margin that keeps a share from 0 and 1, the intercept and the probabilities are ours.

    `C` is the cost of a group's miss. The other parameters are those of `MultiSourceTransferSVM`.
    """

    needs_target = needs_totals = True

    def __init__(
        self,
        *,
        C: float = 30.0,
        tolerance: float = 0.03,
        kernel: str = "auto",
        width: float | None = None,
        preprocess: str | None = "auto",
        intercept: str = "shares",
        tol: float | None = None,
        exact_kernel: bool = False,
        keep_source_rows: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.tolerance = tolerance
        self.kernel = kernel
        self.width = width
        self.preprocess = preprocess
        self.intercept = intercept
        self.tol = tol
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        assert problem.groups is not None
        check_number("C", self.C)
        options = self.get_params()
        fitted = fit_transfer(
            problem, pooled_groups(problem.groups), [], Settings(C_target=options.pop("C"), **options)
        )
        return fitted.learned(Findings(f"{fitted.kind}, fitted to the totals alone by inverse calibration."))
