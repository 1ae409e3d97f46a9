"""STL-SVM: transfer from one source to a target that has a few labels."""

from typing import ClassVar

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.multistlp.machines import SMO_TOL, TargetLoss, warn_unconverged
from afield.learners.multistlp.method import fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import TARGET, Space
from afield.learners.parameters import check_number
from afield.numerics.dual import Dual, hinge_dual
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups


class SelectiveTransferSVM(Learner):
    """STL-SVM, the selective transfer SVM, from Eq. 1 of the MultiSTLP paper. It needs some target labels.

    An SVM f0 is fitted to the labelled target rows. The target's model is then tied to a source's SVM, and pays
    `C_target` for each unit of margin that it loses to f0 on those rows. Several sources are pooled.

    Two parts are our reconstruction. Eq. 1 charges for a slack that is in no constraint: we read it as above. And the
    original selects source rows by their mean-matching weights, by a rule we could not see: we use them as costs.

    `C` is the cost of a source row's hinge loss. The other parameters are those of `MultiSourceTransferSVM`.
    """

    needs_target = True
    needs_target_labels: ClassVar[bool] = True

    __metadata_request__fit: ClassVar = {"target_labels": True}

    def __init__(
        self,
        *,
        C: float = 5.0,
        C_target: float = 5.0,
        transfer: float = 10.0,
        kernel: str = "auto",
        width: float | None = None,
        preprocess: str | None = "auto",
        costs: str = "auto",
        representatives: bool = False,
        mean_matching: str | None = "cost",
        tol: float | None = None,
        exact_kernel: bool = False,
        keep_source_rows: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.C = C
        self.C_target = C_target
        self.transfer = transfer
        self.kernel = kernel
        self.width = width
        self.preprocess = preprocess
        self.costs = costs
        self.representatives = representatives
        self.mean_matching = mean_matching
        self.tol = tol
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        check_number("C", self.C)
        options = self.get_params()
        settings = Settings(C_source=2 * options.pop("C"), intercept="solver", **options)
        codes = _target_codes(problem)
        labels, index = codes[codes >= 0], np.where(codes >= 0, np.cumsum(codes >= 0) - 1, -1)
        # Each labelled row is a group of one.
        counts = np.eye(len(problem.classes))[labels]
        groups = Groups(tuple(range(len(labels))), index, counts, np.zeros(counts.shape))
        members = [np.arange(len(problem.labels))]
        fitted = fit_transfer(problem, groups, members, settings, _margins_kept(labels, settings))
        summary = f"{fitted.kind}, fitted by STL-SVM to the pooled sources and {len(labels):,} labelled target rows."
        return fitted.learned(Findings(summary))


def _target_codes(problem: Problem) -> Array:
    """Each target row's class, or -1."""
    codes = problem.target_labels
    if codes is None:
        raise InputError("STL-SVM needs the labels of some target rows, as target_labels. Give them, or use totals.")
    if len(np.unique(codes[codes >= 0])) < 2:
        raise InputError("target_labels needs rows of at least two classes. Label more of the target's rows.")
    return codes


def _margins_kept(labels: Array, settings: Settings) -> TargetLoss:
    def loss(space: Space, label: int, held: Array) -> Dual:
        hinge = hinge_dual(np.where(labels == label, 1.0, -1.0), np.where(held, 0.0, settings.C_target))
        block = len(space.blocks) + TARGET
        first = space.solve(hinge, settings.tol or SMO_TOL, block)
        scores = space.on_block(block, block, first.coefficients) + first.intercepts[0]
        if not first.converged:
            warn_unconverged()
        return Dual(scores, hinge.lower, hinge.upper)

    return loss
