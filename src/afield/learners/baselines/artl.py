"""ARTL in its least-squares form, ARRLS: adaptation to the target's rows, without totals."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from scipy import linalg, sparse

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.base import Learned, Learner
from afield.learners.calibration import fit_slope
from afield.learners.distillation import distil
from afield.learners.multistlp.settings import Settings
from afield.learners.multistlp.spaces import choose_scaling
from afield.learners.parameters import check_choice, check_number, generator
from afield.messages import note
from afield.numerics.graphs import neighbour_graph
from afield.numerics.kernels import inner_products, rbf, spread_width
from afield.numerics.matrices import dense, stack_rows, unit_rows
from afield.numerics.sampling import sample_positions, sample_rows
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.kernel import Kernel
from afield.predictors.linear import Linear
from afield.predictors.scaled import Scaled, Scaling
from afield.problem.findings import Findings
from afield.problem.problem import Problem

LAPLACIAN_NEIGHBOURS = 10
RELABELLINGS = 5
LEFT_OUT_ROWS = 300


class ARTL(Learner):
    """ARTL in its least-squares form, ARRLS: adaptation to the target's rows, without totals.

    Kernel ridge regression on the pooled sources' labels, with two more penalties: on the gap between the source's
    and the target's mean scores, overall and in each class, and on roughness between neighbouring rows.

    The linear system is the paper's. The details of the two penalties are recalled, not checked against it. Ours
    are the five rounds of pseudo-labels, the intercept (the labels are centred) and the probabilities.

    Parameters
    ----------
    ridge : float, default=0.1
        The weight of the model's norm.
    mmd : float, default=10
        The weight of the gaps between means.
    manifold : float, default=1
        The weight of roughness, on a graph that joins each row to its 10 nearest by cosine.
    kernel : {"linear", "rbf"}, default="linear"
        The kernel of the regression.
    max_rows : int, default=6000
        The solve is cubic, so a larger problem is sampled down to this many source and target rows, with a note.
    width, preprocess, exact_kernel, keep_source_rows, random_state
        As in :class:`~afield.MultiSourceTransferSVM`, with the same defaults.

    Attributes
    ----------
    slope_ : float
        The factor that makes logits of the scores, fitted on left-out source rows.

    References
    ----------
    Long et al., "Adaptation regularization: a general framework for transfer learning", 2014.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import ARTL
    >>> y = np.arange(200) % 2
    >>> domain = np.repeat([0, -1], 100)
    >>> X = np.random.default_rng(0).poisson(np.where(y[:, None], [8, 2, 5], [2, 8, 5]))
    >>> model = ARTL().fit(X, np.where(domain < 0, -1, y), sample_domain=domain)
    >>> model.score(X[100:], y[100:]) > 0.9
    True
    """

    needs_target = True

    def __init__(
        self,
        *,
        ridge: float = 0.1,
        mmd: float = 10.0,
        manifold: float = 1.0,
        kernel: str = "linear",
        width: float | None = None,
        preprocess: str | None = "auto",
        max_rows: int = 6000,
        exact_kernel: bool = False,
        keep_source_rows: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.ridge = ridge
        self.mmd = mmd
        self.manifold = manifold
        self.kernel = kernel
        self.width = width
        self.preprocess = preprocess
        self.max_rows = max_rows
        self.exact_kernel = exact_kernel
        self.keep_source_rows = keep_source_rows
        self.random_state = random_state

    def _learn(self, problem: Problem) -> Learned:
        settings = self._settings()
        rng = generator(self.random_state)
        kept, target = _sample(problem, self.max_rows, rng)
        scaling = choose_scaling(problem.source, problem.target, settings, rng)
        # With no intercept in the system, the origin matters, so X as given is not centred.
        scaling = scaling if self.preprocess else Scaling(None, scaling.factors)
        source = scaling.apply(problem.source[kept].astype(np.float64))
        target = scaling.apply(target.astype(np.float64))
        X = stack_rows([source, target])
        labels = problem.labels[kept]
        weights = problem.weights[kept]
        width = None if self.kernel == "linear" else self.width or spread_width(source)
        K = inner_products(X, X) if width is None else rbf(X, X, width)

        signs = 2 * np.eye(len(problem.classes))[labels] - 1
        centre = np.average(signs, axis=0, weights=weights)
        smoothing = sparse.diags_array(np.pad(weights, (0, target.shape[0]))) + self.manifold * _laplacian(X)
        targets = np.pad(weights[:, None] * (signs - centre), ((0, target.shape[0]), (0, 0)))
        solve = _adapted_solver(K, smoothing, targets, centre, labels, self.ridge, self.mmd)
        alpha = solve(targets)

        # Leaving a row out of a least-squares fit has a closed form, given its leverage.
        rows = rng.permutation(len(labels))[:LEFT_OUT_ROWS]
        impulses = sparse.csr_array((weights[rows], (rows, np.arange(len(rows)))), (len(K), len(rows))).toarray()
        leverages = np.einsum("ij,ji->i", K[rows], solve(impulses))[:, None]
        left_out = (K[rows] @ alpha - leverages * (signs[rows] - centre)) / np.maximum(1 - leverages, 1e-9) + centre

        model: Predictor
        if width is None:
            model = Linear(dense(X.T @ alpha), centre)
        else:
            exact = Kernel(X, width, alpha, centre, (SOURCE_ROWS, TARGET_ROWS))
            model = exact if self.exact_kernel else distil(exact, source, target, self.keep_source_rows, rng)
        self.slope_ = fit_slope(left_out, labels[rows], weights[rows])
        predictor = Scaled(scaling, blended([model], [self.slope_], np.zeros(len(centre))))
        summary = "Least squares on the pooled sources, adapted to the target's rows by ARTL."
        return Learned(predictor, Findings(summary))

    def _settings(self) -> Settings:
        check_number("ridge", self.ridge)
        check_number("mmd", self.mmd, zero=True)
        check_number("manifold", self.manifold, zero=True)
        check_choice("kernel", self.kernel, ("linear", "rbf"))
        if not isinstance(self.max_rows, Integral) or self.max_rows < 10:
            raise InputError(f"max_rows must be a whole number of 10 or more, not {self.max_rows!r}.")
        return Settings(
            width=self.width,
            preprocess=self.preprocess,
            exact_kernel=self.exact_kernel,
            keep_source_rows=self.keep_source_rows,
        )


def _sample(problem: Problem, most: int, rng: np.random.Generator) -> tuple[Array, Matrix]:
    """The source rows to use, and the target's."""
    assert problem.target is not None
    rows = len(problem.labels) + problem.target.shape[0]
    if rows > most:
        note(f"ARTL used a sample of {most:,} of the {rows:,} rows. Raise max_rows to use more.")
    kept = sample_positions(len(problem.labels), max(most // 2, most - problem.target.shape[0]), rng)
    return kept, sample_rows(problem.target, most - len(kept), rng)


def _laplacian(X: Matrix) -> Matrix:
    """The normalised Laplacian of the nearest neighbours by cosine, weighted by it."""
    X = unit_rows(X)
    graph = neighbour_graph(X, LAPLACIAN_NEIGHBOURS).astype(np.float64)
    graph = graph.maximum(graph.T).tocoo()
    graph.data = np.maximum(np.asarray((X[graph.row] * X[graph.col]).sum(axis=1)), 0)
    scale = sparse.diags_array(1 / np.sqrt(np.maximum(graph.sum(axis=1), 1e-12)))
    return sparse.eye_array(X.shape[0]) - scale @ graph @ scale


def _adapted_solver(
    K: Array, smoothing: Matrix, targets: Array, centre: Array, labels: Array, ridge: float, mmd: float
) -> Callable[[Array], Array]:
    """Y -> ((smoothing + mmd M) K + ridge I)^-1 Y, with M built on the target's last pseudo-labels.

    M has low rank, so the system is factored once and each round corrects it by the Woodbury identity.
    """
    system = smoothing @ K
    system[np.diag_indices_from(system)] += ridge
    factors = linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)
    E = np.zeros((len(K), 0))

    def solve(Y: Array) -> Array:
        plain, solved_E = np.hsplit(
            linalg.lu_solve(factors, np.hstack([Y, E]), trans=1, check_finite=False), [Y.shape[1]]
        )
        EK = E.T @ K
        return plain - solved_E @ np.linalg.solve(np.eye(E.shape[1]) + EK @ solved_E, EK @ plain)

    for _ in range(RELABELLINGS):
        guessed = (K[len(labels) :] @ solve(targets) + centre).argmax(axis=1)
        sets = [(labels >= 0, guessed >= 0), *((labels == c, guessed == c) for c in np.intersect1d(labels, guessed))]
        E = np.column_stack([np.append(ours / ours.sum(), -(theirs / theirs.sum())) for ours, theirs in sets])
        E *= np.sqrt(mmd / np.linalg.norm(E.T @ E))
    return solve
