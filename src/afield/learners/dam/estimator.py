"""The Domain Adaptation Machine: one support vector regression a class, on the target's virtual labels."""

from functools import partial

import numpy as np
from scipy.special import log_expit

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.distillation import distil
from afield.learners.exemplars.ensemble import (
    ABSENT_LOGIT,
    Ensemble,
    assumed_shares,
    fit_ensemble,
    fit_slope_and_offsets,
)
from afield.learners.exemplars.estimator import LowRankExemplarClassifier
from afield.learners.parallel import in_parallel
from afield.learners.parameters import check_choice, check_count, check_number, generator
from afield.learners.sampling import balanced_sample
from afield.messages import note, warn
from afield.numerics.counts import share_offset
from afield.numerics.dual import Dual, Solution
from afield.numerics.kernels import median_width, rbf
from afield.numerics.matrices import softmax, stack_rows
from afield.numerics.sampling import sample_rows
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.kernel import Kernel
from afield.problem.building import settle_histogram
from afield.problem.findings import Findings
from afield.problem.problem import Problem

# With fewer target rows a class than this, source rows make up the number.
FEWEST_ROWS_A_CLASS = 20
MOST_TARGET_ROWS = 15_000


class DomainAdaptationMachine(Learner):
    """One smooth classifier for the target, fitted to the exemplars' scores of its rows (DAM).

    The weighted exemplars give each unlabelled target row a virtual label for each class. One support vector
    regression a class, with a Gaussian kernel, then fits them (Eqs. 15 to 20). Its scores get a slope and, with
    calibrated virtual labels, offsets, fitted to the exemplars' probabilities. It needs target rows, and no totals.

    Parameters
    ----------
    exemplars : LowRankExemplarClassifier or None, default=None
        An unfitted one, whose parameters to use. None takes its defaults.
    C : float, default=1
        The cost of missing a virtual label.
    smoothness : float, default=4
        The paper's lambda: how closely the intermediate labels follow the virtual ones. The authors use 1.
    epsilon : float, default=0.001
        The miss that costs nothing.
    virtual_labels : {"calibrated", "published"}, default="calibrated"
        "calibrated" takes probabilities, after half the offset that would give the target the source's class shares.
        With under 20 target rows a class, source rows then make up the number. "published" scales each row's raw
        scores to sum to 1, and divides all by their median.
    max_target_rows : int, default=3000
        The most target rows fitted. A larger target is sampled, and over 15,000 are refused.
    exact_kernel : bool, default=False
        Keep the kernel on the target's rows, so that the model holds them. By default it is copied by least squares
        onto a linear part and, on dense rows, random features, and the model holds nobody's rows.
    keep_source_rows : bool, default=False
        Copy it onto source rows in place of random features, which is a little closer.
    random_state : int or None, default=0
        Seeds every sample, the exemplars' too.
    n_jobs : int or None, default=-1
        How many classes are fitted at once; -1 is one a core.

    Attributes
    ----------
    virtual_labels_ : ndarray of shape (fitted target rows, classes)
        What the regressions were fitted to.
    width_ : float
        The median squared distance between preprocessed rows. The kernel is exp(-squared distance / width).

    References
    ----------
    Xu, Li, Niu and Xu, "Exploiting low-rank structure from latent domains for domain generalization", ECCV 2014,
    section 4.2.

    Examples
    --------
    >>> import numpy as np
    >>> from afield import DomainAdaptationMachine
    >>> y = np.arange(160) % 2
    >>> domain = np.repeat([0, -1], 80)
    >>> X = np.random.default_rng(0).normal(size=(160, 3)) + 3 * y[:, None] + (domain < 0)[:, None]
    >>> model = DomainAdaptationMachine().fit(X, np.where(domain < 0, -1, y), sample_domain=domain)
    >>> model.score(X[80:], y[80:]) > 0.9
    True
    """

    needs_target = True

    def __init__(
        self,
        exemplars: LowRankExemplarClassifier | None = None,
        C: float = 1.0,
        smoothness: float = 4.0,
        epsilon: float = 0.001,
        virtual_labels: str = "calibrated",
        max_target_rows: int = 3000,
        exact_kernel: bool = False,
        keep_source_rows: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.exemplars = exemplars
        self.C = C
        self.smoothness = smoothness
        self.epsilon = epsilon
        self.virtual_labels = virtual_labels
        self.max_target_rows = max_target_rows
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        assert problem.target is not None
        self._check_parameters(problem.target.shape[0])
        rng = generator(self.random_state)
        exemplars = LowRankExemplarClassifier() if self.exemplars is None else self.exemplars
        if exemplars.histogram is not None:
            problem = settle_histogram(problem, exemplars.histogram)
            self.histogram_ = problem.histogram
        ensemble = fit_ensemble(problem, exemplars._settings(random_state=self.random_state, n_jobs=self.n_jobs))
        target = ensemble.scale(sample_rows(problem.target, self.max_target_rows, rng))
        source = ensemble.scale(sample_rows(problem.source, self.max_target_rows, rng))
        self.virtual_labels_, proba = self._virtual_labels(problem, ensemble, target)
        self.width_ = median_width(source, target, rng)

        added = self._added_source_rows(problem, len(proba), rng)
        rows = stack_rows([target, ensemble.scale(problem.source[added])]).astype(np.float64)
        truth = np.eye(len(problem.classes))[problem.labels[added]]
        owners = (TARGET_ROWS, SOURCE_ROWS) if len(added) else (TARGET_ROWS,)
        machine, fitted = self._fit_machine(rows, np.vstack([self.virtual_labels_, truth]), owners)

        kept: Predictor = machine if self.exact_kernel else distil(machine, source, target, self.keep_source_rows, rng)
        logits = self._calibrated(np.vstack([proba, truth]), kept, fitted, problem.source_shares > 0)
        summary = (
            f"Classifiers for {len(ensemble.rows):,} source rows scored {len(proba):,} target rows, "
            "and one smooth classifier was fitted to those scores."
        )
        return Learned(ensemble.on_raw_rows(logits), Findings(summary, latent_domains=ensemble.latent_domains))

    def _check_parameters(self, target_rows: int) -> None:
        if not isinstance(self.exemplars, LowRankExemplarClassifier | None):
            raise InputError(f"exemplars must be a LowRankExemplarClassifier or None, not {self.exemplars!r}.")
        check_number("C", self.C)
        check_number("smoothness", self.smoothness)
        check_number("epsilon", self.epsilon, zero=True)
        check_choice("virtual_labels", self.virtual_labels, ("calibrated", "published"))
        check_choice("exact_kernel", self.exact_kernel, (True, False))
        check_choice("keep_source_rows", self.keep_source_rows, (True, False))
        check_count("max_target_rows", self.max_target_rows)
        if min(self.max_target_rows, target_rows) > MOST_TARGET_ROWS:
            raise InputError(f"The kernel matrix would be too large. Lower max_target_rows to {MOST_TARGET_ROWS}.")

    def _virtual_labels(self, problem: Problem, ensemble: Ensemble, target: Matrix) -> tuple[Array, Array]:
        """The target's virtual labels, and its class probabilities."""
        scores = ensemble.exemplars.scores(target)
        logits = ensemble.slope * scores + ensemble.offsets
        if self.virtual_labels == "published":
            return _published_labels(log_expit(scores)), softmax(logits)
        proba = _calibrated_labels(logits, assumed_shares(problem))
        return proba, proba

    def _calibrated(self, proba: Array, machine: Predictor, scores: Array, present: Array) -> Predictor:
        """The machine, calibrated so that its scores of the fitted rows give the exemplars' probabilities."""
        scores = scores[:, present].astype(np.float64)
        # In the paper the highest score wins, so a ridge then holds the offsets at 0.
        ridge = 1e6 if self.virtual_labels == "published" else 0.0
        offsets = np.full(len(present), ABSENT_LOGIT)
        slope, offsets[present] = fit_slope_and_offsets(scores, proba[:, present] / len(proba), ridge)
        return blended([machine], [slope], offsets)

    def _added_source_rows(self, problem: Problem, target_rows: int, rng: np.random.Generator) -> Array:
        lacking = min(FEWEST_ROWS_A_CLASS * len(problem.classes), self.max_target_rows) - target_rows
        if lacking <= 0 or self.virtual_labels == "published":
            return np.zeros(0, dtype=int)
        added = np.concatenate(balanced_sample(problem.labels, lacking, rng))
        note(f"The target has few rows for its classes, so the machine was fitted to {len(added)} source rows too.")
        return added

    def _fit_machine(self, rows: Matrix, labels: Array, owners: tuple[str, ...]) -> tuple[Kernel, Array]:
        """The regressions, and their scores of their own rows."""
        K = rbf(rows, rows, self.width_).astype(np.float32)
        work = partial(fit_regression, K, C=self.C, smoothness=self.smoothness, epsilon=self.epsilon)
        solutions = in_parallel(work, list(labels.T.copy()), "Fitting the machine", self.n_jobs)
        if not all(solution.converged for solution in solutions):
            warn("The Domain Adaptation Machine did not converge. Lower C or smoothness.")
        weights = np.column_stack([solution.coefficients for solution in solutions])
        intercept = np.array([solution.intercepts[0] for solution in solutions])
        return Kernel(rows, self.width_, weights, intercept, owners), K @ weights.astype(np.float32) + intercept


def _published_labels(log_scores: Array) -> Array:
    """The authors' scaling: each row's (k,) scores sum to 1, and then all are divided by their median."""
    shares = softmax(log_scores)
    return shares / max(float(np.median(shares)), 1e-12)


def _calibrated_labels(logits: Array, shares: Array) -> Array:
    """Probabilities, after half the offset that would give the target these class shares.

    A new domain tilts the exemplars' scores towards some classes, and a smooth regression would let those swamp the
    rest. But the target's shares may truly differ, and unlabelled rows cannot tell the two apart.
    """
    return softmax(logits + np.where(shares > 0, share_offset(logits, shares) / 2, ABSENT_LOGIT))


def fit_regression(K: Array, labels: Array, C: float, smoothness: float, epsilon: float) -> Solution:
    """Solve the dual of Eqs. 15 to 20 of Xu, Li, Niu and Xu (ECCV 2014) for one class::

        min 1/2 c'(K + I / smoothness)c - labels'c + epsilon |c|_1,  with |c| <= C and c summing to 0

    `K` is the target's (u, u) kernel matrix and `labels` its (u,) virtual labels. The function fitted uses K alone:
    it is sum_j c_j k(t_j, .) + intercept.
    """
    from afield.numerics.smo import solve_smo

    bounds = np.full(len(labels), float(C))
    return solve_smo(K, Dual(labels, -bounds, bounds, tubes=epsilon, ridge=1 / smoothness))
