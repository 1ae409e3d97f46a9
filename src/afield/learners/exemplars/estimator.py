"""The low-rank exemplar estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from afield.arrays import Array
from afield.learners.base import Learned, Learner
from afield.learners.exemplars.ensemble import fit_ensemble
from afield.learners.exemplars.settings import Settings
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class LowRankExemplarClassifier(Learner):
    """One linear classifier for each source row, tied together by a low-rank penalty (LRE-SVMs).

    For each class against the rest it minimises Eq. 6 of the paper, where G holds the exemplars' probabilities of the
    class's rows::

        |W|^2 + C1 sum_i loss(w_i, positive i) + C2 sum_ij loss(w_i, negative j) + lambda1 |F|_* + lambda2 |F - G|^2

    It needs neither domains nor a target. Given target rows, it favours the exemplars nearest to them. A row's
    `sample_weight` multiplies its C1 and C2. The model holds near copies of the source's rows.

    Parameters
    ----------
    C1 : float, default=300
        The cost of an exemplar's own row.
    C2 : float or None, default=None
        The cost of each negative. None makes the negatives together cost 3 C1.
    lambda1 : float or None, default=None
        The weight of the nuclear norm. 0 gives plain exemplars (E-SVMs), and None is 0.03 C1. Above C1 it may collapse
        the exemplars: a class whose median probability of its own rows falls tenfold gives a warning.
    lambda2 : float or None, default=None
        How closely F follows G. None is lambda1 / 10.
    top_k : int, "auto" or None, default="auto"
        How many of a class's highest exemplar probabilities are averaged (Eq. 12). None is all of them (Eq. 11), and
        "auto" is half the square root of the number of exemplars.
    preprocess : "auto" or None, default="auto"
        "auto" scales the rows, solves large sources in blocks and calibrates an offset for each class: see Notes. None
        solves Eq. 6 on X as given, in one piece, and the class with the highest mean wins. The default costs suit rows
        of about unit length, so choose your own there.
    intercept : bool, default=True
        Whether to add a constant feature, which is penalised like the others.
    loss : {"logistic", "squared"}, default="logistic"
        "squared" has the targets +1 and -1. G then holds scores, and scores are averaged.
    solver : {"lbfgs", "alternating"}, default="lbfgs"
        "lbfgs" eliminates F and converges. "alternating" is the paper's Algorithm 1.
    max_rounds : int, default=10
        The most rounds of the alternating solver.
    tol : float or None, default=None
        Stop when a step promises less than this share of the objective. None is 1e-3, but with `preprocess=None` it is
        3e-5 for plain exemplars and 1e-10 on small input. Below 1e-5 the solver works in double precision.
    max_exemplars : int, "auto" or None, default="auto"
        The most source rows used, as exemplars and as negatives. The largest classes are cut first, with a note. None
        uses all. "auto" is 6,000, or with preprocessing a fifth of the source if that is more, up to 20,000 rows or
        6 million weights.
    random_state : int or None, default=0
        Seeds the choice of rows.
    n_jobs : int or None, default=-1
        How many blocks or classes are fitted at once; -1 is one a core.
    histogram : bool or None, default=None
        Whether the columns are counts, pixels or activations in one unit. By default their values decide.

    Attributes
    ----------
    exemplar_indices_ : ndarray of shape (exemplars,)
        Each exemplar's row in X, ascending. `coef_` and the next two attributes are in this order.
    intercept_ : ndarray of shape (exemplars,)
        Their intercepts.
    exemplar_weights_ : ndarray of shape (exemplars,)
        Their weights in the mean: Eq. 14's v, from at most 1,000 rows of each side, or all 1 with no target.
    latent_domains_ : tuple of LatentDomains
        For each class, the `likelihoods` G of up to 1,000 exemplars that were fitted together, their `rows` in X, and
        from 1 to 8 `domains` read from G by spectral clustering. They play no part in prediction. With few features,
        one continuous cloud may be cut in two.
    objective_ : float
        Eq. 6 at the solution, summed over classes and blocks.
    n_evaluations_ : float
        How often the objective of a class was evaluated, on average.

    Notes
    -----
    **Preprocessing.** Dense rows are clipped to the source's range, scaled by column, centred and projected onto a
    sphere, where a linear classifier can answer to one neighbourhood even with two features. Sparse rows get unit
    length. A histogram becomes its square roots, uncentred, at a root mean square length of 7. The constant feature
    is 1, but 2 / sqrt(features) at most on preprocessed dense rows.

    **Blocks.** With preprocessing, rows are dealt into blocks of 1,000 (500 if sparse), each with every class. An
    exemplar's negatives are the other classes' rows in its block, weighted up to stand for the whole source, and the
    low-rank term ties the exemplars within a block. Without blocks, matrices of over 40 million entries are refused;
    the squared loss on few features needs none.

    **Probabilities.** Scores get a slope, and with preprocessing an offset for each class. Both are fitted on source
    rows scored as if left out: without their own exemplar, and with their effect as a negative undone by a Newton
    step. The offsets assume class shares proportional to the source's to the power 0.9, as a rare class has more
    room to grow.

    References
    ----------
    Xu, Li, Niu and Xu, "Exploiting low-rank structure from latent domains for domain generalization", ECCV 2014.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from afield import LowRankExemplarClassifier
    >>> X, y = make_circles(200, noise=0.05, factor=0.4, random_state=0)
    >>> model = LowRankExemplarClassifier().fit(X[:100], y[:100])
    >>> len(model.exemplar_indices_)
    100
    >>> model.score(X[100:], y[100:]) > 0.95
    True
    """

    def __init__(
        self,
        C1: float = 300.0,
        C2: float | None = None,
        lambda1: float | None = None,
        lambda2: float | None = None,
        top_k: int | str | None = "auto",
        preprocess: str | None = "auto",
        intercept: bool = True,
        loss: str = "logistic",
        solver: str = "lbfgs",
        max_rounds: int = 10,
        tol: float | None = None,
        max_exemplars: int | str | None = "auto",
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        histogram: bool | None = None,
    ) -> None:
        self.C1 = C1
        self.C2 = C2
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.top_k = top_k
        self.preprocess = preprocess
        self.intercept = intercept
        self.loss = loss
        self.solver = solver
        self.max_rounds = max_rounds
        self.tol = tol
        self.max_exemplars = max_exemplars
        self.histogram = histogram
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn(self, problem: Problem) -> Learned:
        ensemble = fit_ensemble(problem, self._settings())
        exemplars = ensemble.exemplars
        fits = ensemble.fits
        positions = problem.source_positions
        self._banks = exemplars.banks
        self._order = np.argsort(ensemble.rows)
        self.exemplar_indices_ = positions[ensemble.rows[self._order]]
        self.intercept_ = np.concatenate([bank.intercepts for bank in self._banks])[self._order]
        self.exemplar_weights_ = np.exp(exemplars.log_weights[self._order])
        self.objective_ = sum(fit.objective for fit in fits)
        self.n_evaluations_ = float(np.mean([fit.evaluations for fit in fits]))
        self.latent_domains_ = tuple(replace(found, rows=positions[found.rows]) for found in ensemble.latent_domains)
        summary = (
            f"One classifier for each of {len(self._order):,} source rows. A row gets the class whose "
            f"{exemplars.top_k:,} most confident classifiers score it highest"
        )
        summary += "." if problem.target is None else ", with more weight on those that are near the target."
        return Learned(ensemble.predictor, Findings(summary, latent_domains=ensemble.latent_domains))

    def _settings(self, **changes: Any) -> Settings:
        parameters = self.get_params() | changes
        del parameters["histogram"]  # the problem has it
        return Settings(**parameters)

    @property
    def coef_(self) -> Array:
        """(exemplars, features) their weights on the preprocessed features, computed on demand."""
        check_is_fitted(self, "predictor_")
        return np.vstack([bank.feature_weights() for bank in self._banks])[self._order]
