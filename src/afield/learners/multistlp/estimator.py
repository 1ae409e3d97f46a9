"""The MultiSTLP estimator."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.learners.base import Learned, Learner
from afield.learners.multistlp.group_targets import pooled_groups
from afield.learners.multistlp.method import Transfer, fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.messages import note
from afield.predictors.linear import Linear
from afield.problem.findings import Findings
from afield.problem.problem import Problem

MOST_SOURCES = 50


class MultiSourceTransferSVM(Learner):
    """MultiSTLP, from "Multi-Source Selection Transfer Learning with Privacy-Preserving".

    Each source has an SVM, tied to a model of the target whose mean score in each group is fitted to the group's
    totals. More than two classes are fitted one against the rest. The defaults depart from the paper where its
    equations are wrong or cost accuracy; docs/methods/multistlp.md lists each departure, and the option that undoes it.

    Parameters
    ----------
    C_source, C_target : the costs of a source row's hinge loss, and of a group's miss.
    transfer : lambda, how tightly the sources' models are tied to the target's.
    tolerance : tau, by how much a group's share may be missed for free. Noise in the totals widens it.
    kernel : "linear" or "rbf". "auto" is linear on sparse or wide rows.
    width : of the kernel exp(-|x - x'|^2 / width), after `preprocess`. None is the sources' mean squared distance.
    preprocess : "auto" removes the features' units; None takes X as given.
    costs : "adapted" makes a class and the rest cost the same in each source, and lowers `C_target` as far as the
        sources' labels are chance. "fixed" takes the costs as given. "auto" adapts them unless `preprocess` is None.
    representatives : first reduce each source to its AESVM representative rows.
    mean_matching : use the weights of kernel mean matching as each row's "cost", to scale its "features" as Eq. 9
        is printed, or not at all (None).
    matching_ridge : draws those weights towards 1. Eq. 8 has 0.
    source_weighting : "agreement" with the totals, "eq11" as printed, "smooth" (Eq. 11 on standardised scores),
        "uniform", or one weight for each source in sorted order.
    coupling : "weighted" ties source i by gamma_i |w_t - w_i|^2; "literal" is Eq. 14's |w_t - gamma_i w_i|^2 / M.
    intercept : set it so that the grouped rows' mean probabilities meet the overall "shares", or so that their
        predicted counts do ("quantile"), or keep the "solver"'s.
    solver : "smo" on the kernel matrix, or coordinate "descent" on the rows or their landmark features.
    tol : the largest violation of optimality to accept. None is 0.001 for "smo" and 0.1 for "descent".
    exact_kernel : keep the kernel model as solved, source and target rows and all, in place of a copy that holds none.
    keep_source_rows : True builds that copy on source rows in place of random features.
    random_state : seeds the samples, and the choice of held-out groups.
    n_jobs : threads over the classes.

    Attributes
    ----------
    source_weights_ : (sources,) gamma, in the sources' sorted order, averaged over the classes.
    kernel_ : "linear" or "rbf".
    coef_, intercept_ : with the linear kernel, the SVM's scores are `X @ coef_.T + intercept_`, in X's own units.
    slope_ : `decision_function` is this many times the SVM's scores.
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
        mean_matching: str | None = "cost",
        matching_ridge: float = 100.0,
        source_weighting: str | Sequence[float] = "agreement",
        coupling: str = "weighted",
        intercept: str = "shares",
        solver: str = "auto",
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
        self.mean_matching = mean_matching
        self.matching_ridge = matching_ridge
        self.source_weighting = source_weighting
        self.coupling = coupling
        self.intercept = intercept
        self.solver = solver
        self.tol = tol
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        assert problem.groups is not None
        settings = Settings(**self.get_params())
        sizes = np.bincount(problem.domains)
        source_of = _source_of_domains(sizes)
        members = [np.flatnonzero(source_of[problem.domains] == source) for source in range(source_of.max() + 1)]
        _check_classes(problem, members)
        fitted = fit_transfer(problem, pooled_groups(problem.groups), members, settings)

        by_source = fitted.gamma.sum(axis=0) / fitted.gamma.sum()
        self.source_weights_ = (by_source / np.bincount(source_of, sizes))[source_of] * sizes
        self.kernel_, self.slope_ = "linear" if fitted.width is None else "rbf", fitted.slope
        self._expose_plane(fitted)
        sources = "the source" if len(sizes) == 1 else f"{len(sizes):,} weighted sources"
        groups = "1 group" if len(problem.groups.counts) == 1 else f"{len(problem.groups.counts):,} groups"
        summary = f"{fitted.kind}, fitted by MultiSTLP to {sources} and the totals of {groups}."
        return fitted.learned(Findings(summary, self.source_weights_))

    def _expose_plane(self, fitted: Transfer) -> None:
        if not isinstance(fitted.svm, Linear):
            for stale in ("coef_", "intercept_"):
                self.__dict__.pop(stale, None)
            return
        coef, intercept = (
            fitted.svm.weights.T * fitted.scaling.factors,
            fitted.svm.intercept + fitted.offset / fitted.slope,
        )
        if fitted.scaling.centre is not None:
            intercept -= coef @ fitted.scaling.centre
        two = len(coef) == 2
        self.coef_: Array = np.diff(coef, axis=0) if two else coef
        self.intercept_: Array = np.diff(intercept) if two else intercept


def _source_of_domains(sizes: Array) -> Array:
    """Which source each domain is. Each source has a model of its own, so their number is bounded."""
    if len(sizes) <= MOST_SOURCES:
        return np.arange(len(sizes))
    note(f"There are {len(sizes):,} sources, so all but the {MOST_SOURCES - 1} largest were pooled into one.")
    return np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), MOST_SOURCES - 1)


def _check_classes(problem: Problem, members: Sequence[Array]) -> None:
    pure = [rows for rows in members if np.ptp(problem.labels[rows]) == 0]
    if len(pure) == len(members):
        raise InputError(
            "MultiSTLP fits an SVM to each source, but no source has rows of two classes. "
            "Leave out the domain, so that the sources are pooled."
        )
    if pure:
        names = [problem.domain_names[domain] for domain in np.unique(problem.domains[np.concatenate(pure)])]
        note(f"MultiSTLP left out the sources that have only one class: {listing(names)}.")
