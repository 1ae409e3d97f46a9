"""Discovering latent domains, and fusing one SVM for each."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.baselines.base import (
    LabelledRows,
    LinearBaseline,
    in_small_parts,
    plain_svm,
    ranks_in_class,
    without_small_parts,
)
from afield.learners.baselines.discovery import cluster_domains, reshape_domains
from afield.learners.exemplars.target_weights import MMD_ROWS
from afield.learners.parameters import check_choice, check_count, check_number
from afield.numerics.kernels import median_width, rbf, spread_width
from afield.numerics.sampling import sample_rows
from afield.predictors.base import SOURCE_ROWS, Predictor
from afield.predictors.linear import Gated, Highest, Linear
from afield.problem.problem import Problem
from afield.progress import track

# Domains are discovered among at most this many rows, and the others go where the gate sends them.
DISCOVERY_ROWS = 2500
TRIED_COUNTS = (2, 3, 4, 5)
INNER_FOLDS = 3
TIED_ACCURACY = 0.01
GATE_C = 10.0


class LatentDomainSVM(LinearBaseline):
    """Splits the pooled source into latent domains, fits a linear SVM on each, and fuses them.

    Domains are discovered among at most 2,500 rows, and a logistic regression assigns the others. Both discoveries
    are reconstructions, not checked against their papers. Our choices are the starts, the climb and the rule for the
    domains' sizes in reshaping, and logistic regression as the classifier of domains.

    Parameters
    ----------
    discovery : {"reshape", "cluster"}, default="reshape"
        "reshape" (Gong et al.) maximises the sum of squared MMDs between domains that each keep the overall class
        shares. It relaxes the assignment, climbs from six starts, and rounds. A domain's size follows the number of
        rows nearest to its mean, down to about a third of an equal share. "cluster" (Hoffman et al.) splits each class
        into clusters and groups their means so that no two from one class share a domain, from four starts.
    fusion : {"ensemble", "match"}, default="ensemble"
        "ensemble" weights the SVMs by a row's probability of each domain. "match" uses only the domain nearest to the
        target by MMD, so it needs target rows. Both follow Xu et al., ECCV 2014, section 5.2.
    n_domains : int or "auto", default="auto"
        How many to find. "auto" takes the least number from 2 to 5 whose mean cross-validated accuracy inside the
        domains is within a point of the best.
    C : float, default=1
        The SVMs' cost.
    preprocess : "auto" or None, default="auto"
        "auto" makes the features' units irrelevant; None takes X as given.
    random_state : int or None, default=0
        Seeds the starts and the samples.
    keep_source_rows : bool, default=False
        Allow a domain's SVM to rest on under ten rows of a class, as the papers do, though it is then a near copy of
        them. By default the whole class stands in for them at the same total weight, and a domain of under ten rows
        joins the largest.

    Attributes
    ----------
    domains_ : ndarray of shape (source rows,)
        Each row's latent domain, from 0.
    n_domains_ : int
        How many were found.
    matched_domain_ : int or None
        The one nearest to the target, or None with `fusion="ensemble"`.

    Notes
    -----
    Classes are fitted one against the rest. Probabilities are a softmax whose slope is fitted on a quarter of up to
    3,000 rows, after a fit on the rest.

    References
    ----------
    Hoffman, Kulis, Darrell and Saenko, "Discovering latent domains for multisource domain adaptation", ECCV 2012.

    Gong, Grauman and Sha, "Reshaping visual datasets for domain adaptation", NIPS 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from afield.baselines import LatentDomainSVM
    >>> y = np.arange(120) % 2
    >>> site = np.arange(120) // 60
    >>> X = np.random.default_rng(0).normal(size=(120, 2)) + 8 * np.column_stack([y, site])
    >>> model = LatentDomainSVM("cluster", n_domains=2).fit(X, y)
    >>> model.score(X, y) > 0.95
    True
    >>> np.bincount(model.domains_).tolist()
    [60, 60]
    """

    def __init__(
        self,
        discovery: str = "reshape",
        fusion: str = "ensemble",
        n_domains: int | str = "auto",
        C: float = 1.0,
        preprocess: str | None = "auto",
        random_state: int | None = 0,
        keep_source_rows: bool = False,
    ) -> None:
        self.discovery = discovery
        self.fusion = fusion
        self.n_domains = n_domains
        self.C = C
        self.preprocess = preprocess
        self.random_state = random_state
        self.keep_source_rows = keep_source_rows

    def _check_parameters(self, problem: Problem) -> None:
        check_choice("discovery", self.discovery, ("reshape", "cluster"))
        check_choice("fusion", self.fusion, ("ensemble", "match"))
        check_count("n_domains", self.n_domains, ("auto",))
        check_number("C", self.C)
        check_choice("keep_source_rows", self.keep_source_rows, (True, False))
        if self.fusion == "match" and problem.target is None:
            raise InputError("fusion='match' needs the target's rows, but has none. Give them, or use 'ensemble'.")
        most = min(len(problem.labels), DISCOVERY_ROWS)
        if self.n_domains != "auto" and int(self.n_domains) > most:
            raise InputError(f"n_domains is {self.n_domains}, more than the {most} rows to split. Ask for a few.")

    def _find_domains(self, source: LabelledRows, target: Matrix | None, rng: np.random.Generator) -> Array:
        chosen = rng.permutation(len(source.labels))[:DISCOVERY_ROWS]
        splits = self._splits(source.take(chosen), rng)
        best = splits[0] if len(splits) == 1 else _most_learnable(splits, self.C)
        self._gate = _fit_gate(best)
        self.n_domains_ = int(best.domains.max()) + 1
        self.domains_ = self._gate.scores(source.X).argmax(axis=1)
        self.domains_[chosen] = best.domains
        self.matched_domain_ = _nearest_domain(best, target, rng) if self.fusion == "match" else None
        return self.domains_

    def _splits(self, sample: LabelledRows, rng: np.random.Generator) -> list[LabelledRows]:
        """The sample with the domains discovered for each number to be tried."""
        counts = track(TRIED_COUNTS if self.n_domains == "auto" else [int(self.n_domains)], "Discovering domains")
        if self.discovery == "cluster":
            found = [cluster_domains(sample.X, sample.labels, count, rng) for count in counts]
        else:
            rows = sample.X.astype(np.float64)
            K = rbf(rows, rows, spread_width(rows)).astype(np.float32)
            found = [reshape_domains(K, sample.labels, count, rng) for count in counts]
        if not self.keep_source_rows:
            found = [without_small_parts(np.zeros_like(domains), domains) for domains in found]
        return [replace(sample, domains=np.unique(domains, return_inverse=True)[1]) for domains in found]

    def _fit_scores(self, source: LabelledRows, rng: np.random.Generator) -> Predictor:
        is_few = in_small_parts(source.labels, source.domains)

        def svm_of(domain: int) -> Linear:
            is_inside = source.domains == domain
            if not is_inside.any():  # only the part of the source that calibrates can lack a domain
                return plain_svm(source, self.C)
            scarce = [] if self.keep_source_rows else np.unique(source.labels[is_inside & is_few]).tolist()
            return plain_svm(_with_whole_classes(source, is_inside, scarce), self.C)

        used = range(self.n_domains_) if self.matched_domain_ is None else [self.matched_domain_]
        svms = tuple(map(svm_of, used))
        has_copies = self.keep_source_rows and np.isin(source.domains[is_few], used).any()
        owners = (SOURCE_ROWS,) if has_copies else ()
        return Gated(svms, self._gate, owners) if self.matched_domain_ is None else Highest(svms, owners)

    def _summary(self) -> str:
        opening = f"The source was split into {self.n_domains_} latent domains, each with a linear SVM. "
        if self.matched_domain_ is None:
            return opening + "A row weighs them by its likeness to each domain."
        return opening + "The one nearest to the target was kept."


def _with_whole_classes(source: LabelledRows, is_inside: Array, scarce: list[int]) -> LabelledRows:
    """A domain's rows, in which the weight of each scarce class is spread over all the source's rows of that class."""
    weights = source.weights * is_inside
    for label in scarce:
        rows = source.labels == label
        weights[rows] = source.weights[rows] * weights[rows].sum() / source.weights[rows].sum()
    return replace(source, weights=weights).take(np.flatnonzero(weights))


def _most_learnable(splits: list[LabelledRows], C: float) -> LabelledRows:
    """The first split whose accuracy inside its domains ties with the best."""
    accuracies = np.array([_accuracy_inside(split, C) for split in splits])
    return splits[int(np.argmax(accuracies >= accuracies.max() - TIED_ACCURACY))]


def _accuracy_inside(split: LabelledRows, C: float) -> float:
    """The mean over domains of the cross-validated accuracy inside each."""
    accuracies = []
    for domain in np.unique(split.domains):
        inside = split.take(np.flatnonzero(split.domains == domain))
        folds = ranks_in_class(inside.labels) % INNER_FOLDS
        right = 0.0
        for fold in np.unique(folds) if folds.any() else []:
            held = inside.take(np.flatnonzero(folds == fold))
            rest = inside.take(np.flatnonzero(folds != fold))
            right += held.weights @ (plain_svm(rest, C).scores(held.X).argmax(axis=1) == held.labels)
        accuracies.append(right / inside.weights.sum())
    return float(np.mean(accuracies))


def _fit_gate(split: LabelledRows) -> Linear:
    count = split.domains.max() + 1
    weights = np.zeros((split.X.shape[1], count))
    intercept = np.zeros(count)
    if count > 1:
        size = np.sqrt(spread_width(split.X) / 2)
        fitted = LogisticRegression(C=GATE_C, max_iter=1000).fit(split.X / size, split.domains, split.weights)
        scored = slice(-len(fitted.coef_), None)
        weights[:, scored] = fitted.coef_.T / size
        intercept[scored] = fitted.intercept_
    return Linear(weights, intercept)


def _nearest_domain(split: LabelledRows, target: Matrix, rng: np.random.Generator) -> int:
    source = split.X.astype(np.float64)
    target = sample_rows(target, MMD_ROWS, rng).astype(np.float64)
    width = median_width(source, target, rng)
    shares = np.eye(split.domains.max() + 1)[split.domains] * split.weights[:, None]
    shares /= shares.sum(axis=0)
    # The squared MMD, less the target's own term, which is the same for every domain.
    within = np.einsum("ij,ij->j", shares, rbf(source, source, width) @ shares)
    return int((within - 2 * rbf(target, source, width).mean(axis=0) @ shares).argmin())
