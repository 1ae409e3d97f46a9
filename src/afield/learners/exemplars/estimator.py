"""The low-rank exemplar estimator."""

from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_is_fitted

from afield.arrays import Array
from afield.learners.base import Learned, Learner
from afield.learners.exemplars.method import fit_ensemble
from afield.learners.exemplars.settings import Settings
from afield.problem.findings import Findings
from afield.problem.problem import Problem


class LowRankExemplarClassifier(Learner):
    """One linear classifier for each source row, tied together by a low-rank penalty (Xu et al., ECCV 2014).

    For each class against the rest it minimises Eq. 6, where G holds the exemplars' probabilities of the class's rows:

        |W|^2 + C1 sum_i loss(w_i, positive i) + C2 sum_ij loss(w_i, negative j) + lambda1 |F|_* + lambda2 |F - G|^2

    It needs neither domains nor a target. Given target rows, it favours the exemplars nearest to them.

    Parameters
    ----------
    C1 : the cost of an exemplar's own row.
    C2 : the cost of each negative. None makes the negatives together cost 3 C1.
    lambda1 : the weight of the nuclear norm. 0 gives plain exemplars, and None is 0.03 C1. Above C1 it may collapse
        the exemplars, which gives a warning.
    lambda2 : how closely F follows G. None is lambda1 / 10.
    top_k : how many of a class's highest exemplar probabilities are averaged. None is all of them, and "auto" is half
        the square root of the number of exemplars.
    preprocess : "auto" puts rows on a sphere whatever their units, or takes a histogram's square roots. It solves
        large sources in blocks, and calibrates an offset for each class. None solves Eq. 6 on X as given, and the
        class with the highest mean wins.
    intercept : whether to add a constant feature, which is penalised like the others.
    loss : "logistic", or "squared" with targets +1 and -1, for which G holds scores.
    solver : "lbfgs" eliminates F and converges. "alternating" is the paper's Algorithm 1.
    max_rounds : the most rounds of the alternating solver.
    tol : stop when a step promises less than this share of the objective. None is 1e-3, but with `preprocess=None`
        3e-5 for plain exemplars and 1e-10 on small input. Below 1e-5 the solver works in double precision.
    max_exemplars : the most source rows used, as exemplars and as negatives. None uses all. "auto" is 6,000, rising
        to 20,000 on a large source with few features.
    histogram : whether the columns are counts, pixels or activations in one unit, which keep their proportions.
        By default their values decide. The decision is kept as `histogram_`.
    random_state : seeds the choice of rows.
    n_jobs : how many classes are fitted at once; -1 is one a core.

    Attributes
    ----------
    exemplar_indices_ : (exemplars,) each exemplar's row in X, ascending.
    coef_ : (exemplars, features) their weights on the preprocessed features, computed on demand.
    intercept_ : (exemplars,) their intercepts.
    exemplar_weights_ : (exemplars,) their weights in the mean: Eq. 14's v, or all 1 with no target.
    latent_domains_ : for each class, a `LatentDomains`: the `likelihoods` G of up to 1,000 exemplars that were fitted
        together, the `domains` read from it, and their `rows` in X.
    objective_ : Eq. 6 at the solution, summed over classes and blocks.
    n_evaluations_ : how often the objective of a class was evaluated, on average.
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
        ensemble = fit_ensemble(problem, Settings(**self.get_params()))
        exemplars, fits, positions = ensemble.exemplars, ensemble.fits, problem.source_positions
        self._banks, self._order = exemplars.banks, np.argsort(ensemble.rows)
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
        summary += "." if problem.target is None else ", with more say for those that are near the target."
        return Learned(ensemble.predictor, Findings(summary, latent_domains=ensemble.latent_domains))

    @property
    def coef_(self) -> Array:
        check_is_fitted(self, "predictor_")
        return np.vstack([bank.feature_weights() for bank in self._banks])[self._order]
