"""The MultiSTLP estimator."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array
from afield.errors import InputError, listing
from afield.learners.base import Learned, Learner
from afield.learners.multistlp.calibration import pooled_groups
from afield.learners.multistlp.method import TransferModel, fit_transfer
from afield.learners.multistlp.settings import Settings
from afield.messages import note
from afield.predictors.linear import Linear
from afield.problem.findings import Findings
from afield.problem.problem import Problem

MOST_SOURCES = 50


class MultiSourceTransferSVM(Learner):
    """MultiSTLP: an SVM for each source, tied to a model of the target that is fitted to its groups' totals.

    A group's share p, kept 1 / (2 (size + 1)) from 0 and 1, asks for the mean score logit(p), within a tube of
    tolerance / (p (1 - p)). The defaults depart from the paper where its equations are wrong or cost accuracy; the
    manual's page on MultiSTLP lists each departure, and the option that undoes it.

    Parameters
    ----------
    C_source : float, default=10
        The cost of a source row's hinge loss.
    C_target : float, default=30
        The cost of a group's miss.
    transfer : float, default=10
        The paper's lambda: how tightly the sources' models are tied to the target's.
    tolerance : float, default=0.03
        The paper's tau: by how much a group's share may be missed for free.
    kernel : {"auto", "linear", "rbf"}, default="auto"
        "auto" is linear on sparse or wide rows.
    width : float or None, default=None
        Of the kernel ``exp(-|x - x'|^2 / width)``, after `preprocess`. None is the sources' mean squared distance.
    preprocess : "auto" or None, default="auto"
        "auto" centres dense columns and removes their units, and gives sparse rows one common factor. A column that is
        zero in the source and in all but at most 4 target rows then gets no weight. None takes X as given.
    costs : {"auto", "adapted", "fixed"}, default="auto"
        "adapted" suits rare or noisy outcomes. A class and the rest weigh the same in each source, and `C_target` is
        multiplied by (1 - nu)^2, where nu is about the share of rows inside the margin of the sources' own SVMs.
        "fixed" takes the costs as given. "auto" adapts them unless `preprocess` is None.
    representatives : bool, default=False
        First reduce each source to its AESVM representative rows.
    mean_matching : {"cost", "features", None}, default="cost"
        Use the weights of kernel mean matching as each row's cost, to scale its features as Eq. 9 is printed, or not.
    matching_ridge : float, default=100
        Draws those weights towards 1. Eq. 8 has 0.
    source_weighting : {"agreement", "eq11", "smooth", "uniform"} or sequence of float, default="agreement"
        Judged by each source's SVM on at most 3,000 of its rows. "agreement" is with the totals, and is uniform under
        4 groups. "eq11" is as printed, on a graph that joins each of up to 5,000 target rows to its 5 nearest, and
        "smooth" is the same on standardised scores. A sequence has one weight a source, in their sorted order.
    coupling : {"weighted", "literal"}, default="weighted"
        Source i is tied by ``gamma_i |w_t - w_i|^2``, or by Eq. 14's ``|w_t - gamma_i w_i|^2 / M``.
    intercept : {"shares", "quantile", "solver"}, default="shares"
        Set so that the grouped rows' mean probabilities meet the overall shares, or so that their predicted counts
        do, or left as the solver found it.
    solver : {"auto", "smo", "descent"}, default="auto"
        Sequential minimal optimisation on the kernel matrix, or coordinate descent on the rows or on their features
        at landmarks. One that reaches its limit of iterations warns.
    tol : float or None, default=None
        The largest violation of optimality to accept. None is 0.001 for "smo" and 0.1 for "descent".
    exact_kernel : bool, default=False
        Keep an RBF model as solved, which holds source and target rows. By default it is copied by least squares onto
        a linear part and, on dense rows, random features, and holds nobody's rows.
    keep_source_rows : bool, default=False
        Build that copy on up to 1,000 source rows in place of random features.
    random_state : int or None, default=0
        Seeds the samples, and the choice of held-out rows and groups.
    n_jobs : int or None, default=-1
        How many classes are fitted at once; -1 is one a core.

    Attributes
    ----------
    source_weights_ : ndarray of shape (sources,)
        The paper's gamma, in the sources' sorted order, averaged over the classes.
    kernel_ : {"linear", "rbf"}
        The kernel that was used.
    coef_ : ndarray of shape (classes, features), or (1, features) for two classes
        With the linear kernel, the SVM's scores are ``X @ coef_.T + intercept_``, in X's own units.
    intercept_ : ndarray of shape (classes,) or (1,)
        With the linear kernel only.
    slope_ : float
        `decision_function` is this many times the SVM's scores. A second, rough fit goes without a fifth of the source
        rows and a third of the groups, and the slope is the one that best explains those labels and totals.

    Notes
    -----
    **Classes and sources.** More than two classes are fitted one against the rest. A source that lacks a class, or
    has nothing else, is left out of that class's model, and a class that no source has is learned from the totals
    alone. Past 50 sources, the smallest are pooled. With over 100 classes, rows times classes may be at most
    10 million.

    **Totals.** A noisy or suppressed share becomes its posterior mean, its tolerance grows by a quarter of the
    noise's standard deviation, and its cost falls towards 0 as the noise swamps the signal. Groups of under 10 rows
    are pooled by size alone, smallest first; `target_proba_` still uses each group's own totals.

    **The automatic kernel and solver.** Sparse rows get the linear kernel and descent. Up to 8,000 dense rows, of the
    source and the grouped target, get RBF up to 500 columns, else linear, and SMO; or descent if linear, with over
    1,000 rows and 10 rows a column. More rows get descent, in linear time and memory, with RBF up to 100 columns on
    400 landmarks. Past 500,000 rows the landmarks thin out, down to 100 at 2 million. `solver="smo"` forces the
    kernel matrix, as does `kernel="rbf"` on sparse rows, and both refuse over 25,000 rows.

    References
    ----------
    "Multi-source selection transfer learning with privacy-preserving" (MultiSTLP).

    Examples
    --------
    >>> import numpy as np
    >>> from afield import MultiSourceTransferSVM
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> group = np.where(y, "a", "b")
    >>> group[100:120] = np.where(y[100:120], "b", "a")
    >>> totals = {"a": {0: 10, 1: 40}, "b": {0: 40, 1: 10}}
    >>> model = MultiSourceTransferSVM().fit(X, np.where(domain < 0, -1, y), domain, group, totals)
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
        self.kernel_ = "linear" if fitted.width is None else "rbf"
        self.slope_ = fitted.slope
        self._set_coefficients(fitted)
        sources = "the source" if len(sizes) == 1 else f"{len(sizes):,} weighted sources"
        groups = "1 group" if len(problem.groups.counts) == 1 else f"{len(problem.groups.counts):,} groups"
        summary = f"{fitted.kind}, fitted by MultiSTLP to {sources} and the totals of {groups}."
        return fitted.learned(Findings(summary, self.source_weights_))

    def _set_coefficients(self, fitted: TransferModel) -> None:
        if not isinstance(fitted.svm, Linear):
            for stale in ("coef_", "intercept_"):
                self.__dict__.pop(stale, None)
            return
        coef = fitted.svm.weights.T * fitted.scaling.factors
        intercept = fitted.svm.intercept + fitted.offset / fitted.slope
        if fitted.scaling.centre is not None:
            intercept -= coef @ fitted.scaling.centre
        is_binary = len(coef) == 2
        self.coef_: Array = np.diff(coef, axis=0) if is_binary else coef
        self.intercept_: Array = np.diff(intercept) if is_binary else intercept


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
