"""Discriminative sub-categories (Hoai and Zisserman, CVPR 2013)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from afield.arrays import Array
from afield.learners.baselines.base import LabelledRows, LinearBaseline, in_small_parts, without_small_parts
from afield.learners.baselines.discovery import kmeans
from afield.learners.parameters import check_choice, check_count, check_number
from afield.messages import warn
from afield.numerics.kernels import spread_width
from afield.numerics.matrices import column_means, group_sums
from afield.predictors.base import SOURCE_ROWS
from afield.predictors.linear import Highest, Linear
from afield.problem.problem import Problem
from afield.progress import track

# The hinge's corner is rounded over this much of the margin: coarsely while rows move, and finely at the end.
COARSE_CORNER = 0.1
FINE_CORNER = 0.02
MOST_PRIMAL_STEPS = 2000


def fit_svms(source: LabelledRows, assigned: Array, C: float, corner: float, start: Array) -> Array:
    """For all classes at once, min 1/2 sum_j |w_j|^2 + C sum_positives hinge(own w_j) + C sum_negatives max_j hinge.

    `assigned` is each row's sub-category within its class. `start` and the result are (features + 1, sub-categories,
    classes), with the intercepts last. The maximum ties a class's SVMs together beyond what box constraints on a
    dual can say, so this solves the primal, with each maximum softened to a log-sum-exp.
    """
    X = source.X
    labels = source.labels
    rows = np.arange(len(source.labels))
    costs = C * source.weights
    centre = column_means(X)
    # The solver's variables are for centred rows of unit size, whatever the features' units.
    size = np.sqrt(spread_width(X) / 2)

    def unpack(guess: Array) -> tuple[Array, Array]:
        guess = guess.reshape(len(start), -1)
        return guess[:-1] / size, guess[-1] - centre @ guess[:-1] / size

    def objective(guess: Array) -> tuple[float, Array]:
        weights, intercepts = unpack(guess)
        scores = (X @ weights.astype(X.dtype) + intercepts).reshape(len(rows), *start.shape[1:])
        shortfall = (1 - scores[rows, assigned, labels]) / corner
        excess = (1 + scores) / corner
        top = np.maximum(excess.max(axis=1), 0)
        slopes = np.exp(np.maximum(excess - top[:, None], -50))
        sums = slopes.sum(axis=1) + np.exp(-top)
        losses = top + np.log(sums)
        slopes /= sums[:, None]
        losses[rows, labels] = np.logaddexp(0, shortfall)
        slopes[rows, :, labels] = 0
        slopes[rows, assigned, labels] = -expit(shortfall)
        slopes = slopes.reshape(len(rows), -1) * costs[:, None]
        by_intercept = slopes.sum(axis=0)
        by_weight = weights + X.T @ slopes.astype(X.dtype) - np.outer(centre, by_intercept)
        value = np.vdot(weights, weights) / 2 + corner * costs @ losses.sum(axis=1)
        return size**2 * value, size**2 * np.vstack([by_weight / size, by_intercept]).ravel()

    flat = start.reshape(len(start), -1)
    guess = np.vstack([flat[:-1] * size, flat[-1] + centre @ flat[:-1]]).ravel()
    options = {"maxiter": MOST_PRIMAL_STEPS, "ftol": 1e-4 * corner, "maxcor": 5}
    found = minimize(objective, guess, jac=True, method="L-BFGS-B", options=options)
    if found.nit >= MOST_PRIMAL_STEPS:
        warn("The sub-category SVMs did not converge. Lower C, or use preprocess='auto'.")
    return np.vstack(unpack(found.x)).reshape(start.shape)


def reassign(source: LabelledRows, svms: Array) -> Array:
    """Each row's j with the highest w_j . (x - its class's mean). Without the mean, one SVM would take every row."""
    rows = np.arange(len(source.labels))
    weights = svms[:-1].reshape(len(svms) - 1, -1)
    own = (source.X @ weights).reshape(len(rows), *svms.shape[1:])[rows, :, source.labels]
    sums = group_sums(own * source.weights[:, None], source.labels, source.classes)
    return (own - sums[source.labels] / np.bincount(source.labels, source.weights)[source.labels, None]).argmax(axis=1)


class SubcategorySVM(LinearBaseline):
    """Several linear SVMs for each class, among which its rows are split. A row scores the highest of them.

    For each class it minimises::

        sum_j |w_j|^2 / 2 + C sum_positives hinge(own w_j) + C sum_negatives max_j hinge(w_j)

    From k-means, it alternates between fitting the SVMs and moving each positive to the j with the highest
    w_j . (x - the positives' mean).

    This is a reconstruction, not checked against the paper. The solver, which is L-BFGS with the hinge's corner
    rounded over 2% of the margin, is our choice, as are the scale of C and the defaults.

    Parameters
    ----------
    n_subcategories : int, default=3
        How many SVMs each class has.
    C : float, default=1
        The cost of a row's hinge loss.
    max_rounds : int, default=5
        The most times that rows are moved.
    preprocess : "auto" or None, default="auto"
        "auto" makes the features' units irrelevant; None takes X as given.
    random_state : int or None, default=0
        Seeds k-means, and the rows held out to calibrate probabilities.
    keep_source_rows : bool, default=False
        Allow sub-categories of under ten rows, as the paper does, though their SVMs are near copies of those rows. By
        default such a sub-category joins its class's largest.

    Attributes
    ----------
    subcategories_ : ndarray of shape (source rows,)
        Each row's sub-category within its class, from 0.

    Notes
    -----
    Classes are fitted one against the rest. Probabilities are a softmax whose slope is fitted on a quarter of up to
    3,000 rows, after a fit on the rest.

    References
    ----------
    Hoai and Zisserman, "Discriminative sub-categorization", CVPR 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import SubcategorySVM
    >>> y = np.arange(120) % 2
    >>> site = np.arange(120) // 60
    >>> X = np.random.default_rng(0).normal(size=(120, 2)) + 8 * np.column_stack([y, site])
    >>> model = SubcategorySVM(n_subcategories=2).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        n_subcategories: int = 3,
        C: float = 1.0,
        max_rounds: int = 5,
        preprocess: str | None = "auto",
        random_state: int | None = 0,
        keep_source_rows: bool = False,
    ) -> None:
        self.n_subcategories = n_subcategories
        self.C = C
        self.max_rounds = max_rounds
        self.preprocess = preprocess
        self.random_state = random_state
        self.keep_source_rows = keep_source_rows

    def _check_parameters(self, problem: Problem) -> None:
        check_count("n_subcategories", self.n_subcategories)
        check_count("max_rounds", self.max_rounds)
        check_number("C", self.C)
        check_choice("keep_source_rows", self.keep_source_rows, (True, False))

    def _fit_scores(self, source: LabelledRows, rng: np.random.Generator) -> Highest:
        assigned = np.zeros(len(source.labels), dtype=int)
        for label in np.unique(source.labels):
            rows = np.flatnonzero(source.labels == label)
            assigned[rows] = kmeans(source.X[rows], self.n_subcategories, rng)
        assigned = self._allowed(source.labels, assigned)
        svms = np.zeros((source.X.shape[1] + 1, self.n_subcategories, source.classes))
        svms[-1] = -1
        for _ in track(range(self.max_rounds), "Fitting sub-categories"):
            svms = fit_svms(source, assigned, self.C, COARSE_CORNER, svms)
            before = assigned
            assigned = self._allowed(source.labels, reassign(source, svms))
            if (before == assigned).all():
                break
        svms = fit_svms(source, assigned, self.C, FINE_CORNER, svms)
        self.subcategories_ = assigned
        parts = tuple(Linear(svms[:-1, j].copy(), svms[-1, j].copy()) for j in range(self.n_subcategories))
        return Highest(parts, (SOURCE_ROWS,) if in_small_parts(source.labels, assigned).any() else ())

    def _allowed(self, labels: Array, assigned: Array) -> Array:
        return assigned if self.keep_source_rows else without_small_parts(labels, assigned)

    def _summary(self) -> str:
        return f"Each class was split into up to {self.n_subcategories} sub-categories, each with a linear SVM."
