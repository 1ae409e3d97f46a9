"""IC-SVM, TSVM-GP and STL-SVM: MultiSTLP's steps with fewer parts."""

from typing import ClassVar

import numpy as np

from afield.arrays import Array
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.multistlp.calibration import pooled_groups
from afield.learners.multistlp.method import fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import TARGET, Space
from afield.learners.multistlp.svms import SMO_TOL, TargetLoss, warn_unconverged
from afield.learners.parameters import check_number
from afield.numerics.dual import Dual, hinge_dual
from afield.problem.findings import Findings
from afield.problem.problem import Problem
from afield.totals.groups import Groups


class InverseCalibrationSVM(Learner):
    """IC-SVM: support vector regression of each group's mean score on the log odds of its share.

    The sources' labels are not used; their rows serve only for the scaling and as landmarks. We follow the account in
    the MultiSTLP paper (its Eq. 7). The margin that keeps a share from 0 and 1, the intercept and the probabilities
    are ours. Groups of under 10 rows are pooled.

    Parameters
    ----------
    C : float, default=30
        The cost of a group's miss.
    tolerance, kernel, width, preprocess, intercept, tol, exact_kernel, keep_source_rows, random_state, n_jobs
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.

    References
    ----------
    Rueping, "SVM classifier estimation from group probabilities", ICML 2010.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import InverseCalibrationSVM
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> group = np.where(y, "a", "b")
    >>> group[100:120] = np.where(y[100:120], "b", "a")
    >>> totals = {"a": {0: 10, 1: 40}, "b": {0: 40, 1: 10}}
    >>> model = InverseCalibrationSVM().fit(X, np.where(domain < 0, -1, y), domain, group, totals)
    >>> model.score(X[100:], y[100:]) > 0.9
    True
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
        settings = Settings(C_target=options.pop("C"), **options)
        fitted = fit_transfer(problem, pooled_groups(problem.groups), [], settings)
        return fitted.learned(Findings(f"{fitted.kind}, fitted to the totals alone by inverse calibration."))


class GroupTransferSVM(Learner):
    """TSVM-GP, the transfer SVM with group probabilities (Ni et al. 2018).

    We had only the paper's conclusions, so this is our reconstruction: MultiSTLP with one source and no row weights,
    to which that method's dual reduces. Several sources are pooled, and so are groups of under 10 rows.

    Parameters
    ----------
    representatives : bool, default=False
        True gives the paper's scalable variant, on the source's AESVM representative rows.
    C_source, C_target, transfer, tolerance, kernel, width, preprocess, costs, intercept
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.
    tol, exact_kernel, keep_source_rows, random_state, n_jobs
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import GroupTransferSVM
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> group = np.where(y, "a", "b")
    >>> group[100:120] = np.where(y[100:120], "b", "a")
    >>> totals = {"a": {0: 10, 1: 40}, "b": {0: 40, 1: 10}}
    >>> model = GroupTransferSVM().fit(X, np.where(domain < 0, -1, y), domain, group, totals)
    >>> model.score(X[100:], y[100:]) > 0.9
    True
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
        members = [np.arange(len(problem.labels))]
        fitted = fit_transfer(problem, pooled_groups(problem.groups), members, Settings(**self.get_params()))
        return fitted.learned(Findings(f"{fitted.kind}, fitted by TSVM-GP to the pooled sources and the totals."))


class SelectiveTransferSVM(Learner):
    """STL-SVM, the selective transfer SVM, from Eq. 1 of the MultiSTLP paper. It needs some target labels.

    An SVM f0 is fitted to the labelled target rows. The target's model is then tied to the pooled sources' SVM, and
    pays for each unit of margin that it loses to f0 on those rows. Their labels come from `target_labels`, with None
    or NaN where unknown, and never from `y`. It treats those rows as it does source rows.

    Two parts are our reconstruction. Eq. 1 charges for a slack that is in no constraint: we read it as above. And the
    original selects source rows by their mean-matching weights, by a rule we could not see: we use them as costs.

    Parameters
    ----------
    C : float, default=5
        The cost of a source row's hinge loss.
    C_target : float, default=5
        The cost of a labelled target row's hinge loss under f0, and of each unit of its margin that is then lost.
    transfer, kernel, width, preprocess, costs, representatives, mean_matching
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.
    tol, exact_kernel, keep_source_rows, random_state, n_jobs
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import SelectiveTransferSVM
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> known = np.where(np.arange(200) < 120, y, np.nan)
    >>> model = SelectiveTransferSVM().fit(X, np.where(domain < 0, -1, y), domain, target_labels=known)
    >>> model.score(X[100:], y[100:]) > 0.9
    True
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
        labels = codes[codes >= 0]
        index = np.where(codes >= 0, np.cumsum(codes >= 0) - 1, -1)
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
    """A hinge at each labelled row's score under f0, the SVM of those rows alone."""

    def loss(space: Space, label: int, held: Array) -> Dual:
        hinge = hinge_dual(np.where(labels == label, 1.0, -1.0), np.where(held, 0.0, settings.C_target))
        block = len(space.blocks) + TARGET
        first = space.solve(hinge, settings.tol or SMO_TOL, block)
        scores = space.on_block(block, block, first.coefficients) + first.intercepts[0]
        if not first.converged:
            warn_unconverged()
        return Dual(scores, hinge.lower, hinge.upper)

    return loss
