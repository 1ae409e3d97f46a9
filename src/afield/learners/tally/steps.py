"""The model step of self-training: ridge regression on what the base leaves, or the user's own classifier."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners import constants
from afield.learners.calibration import spread
from afield.learners.features import Space, exact_features
from afield.learners.sampling import sample_source
from afield.learners.scaling import fit_plain_scaling, fit_round_scaling
from afield.learners.source.blend import Base
from afield.learners.tally.sample import Options, Sample
from afield.numerics.matrices import column_means, is_sparse, row_sums, scale_rows, stack_rows
from afield.numerics.ridge import Smoother, choose_ridge
from afield.numerics.sampling import sample_rows
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS, Predictor
from afield.predictors.blend import blended
from afield.predictors.foreign import Foreign, stored
from afield.predictors.scaled import Scaling, scaled
from afield.problem.problem import Problem

# Limits on cost.
RIDGE_SOURCE_ROWS = 1000
ESTIMATOR_SOURCE_ROWS = 4000
ESTIMATOR_ROUNDS = 4
ESTIMATOR_FOLDS = 3
LEAST_LABEL = 0.05
MOST_DENSE_ENTRIES = 2**28


class ModelStep(ABC):
    """Learns from the sampled rows' soft labels, (rows, k)."""

    rounds: int
    rows: Matrix  # the sample, as the step scales it

    @abstractmethod
    def smoother(self, train: Array) -> Smoother:
        """From these rows' labels to every row's scores, none of which rests on that row's own label."""

    @abstractmethod
    def predictor(self, labels: Array) -> Predictor:
        """The model of all rows' labels."""


def base_worth(sample: Sample) -> float:
    """0 to 1: the base's part in all that is known. It falls as the target has more rows of each class."""
    rows, classes = sample.base_logits.shape
    return constants.BASE_ROWS / (constants.BASE_ROWS + rows / classes)


class RidgeStep(ModelStep):
    """min over W   sum_i weight_i |anchor base(x_i) + features(x_i) W - label_i|^2 + ridge |W|^2

    The sum is over the target's rows and some of the source's, which show a small target what does not matter.
    `trust`, from 0 to 1, scales the weight of both the source and the base.
    """

    def __init__(
        self,
        sample: Sample,
        problem: Problem,
        curved: bool,
        trust: float,
        options: Options,
        rng: np.random.Generator,
    ) -> None:
        worth = base_worth(sample)
        is_words = is_sparse(sample.X)
        self.rounds = round(constants.SELF_TRAINING_ROUNDS * (1 - worth))
        source = sample_source(problem, int(RIDGE_SOURCE_ROWS * min(1, 3 * worth)) + 1, rng)
        # The source's rows as if they had the target's class shares.
        mix = source.weights * (sample.evidence.shares[source.labels] + 1e-9) / source.source_shares[source.labels]
        fit = fit_round_scaling if curved else fit_plain_scaling
        self._scaling = fit(
            stack_rows([source.source, sample_rows(sample.X, 3 * RIDGE_SOURCE_ROWS, rng)]), problem.histogram
        )
        source_rows = _centred_on(self._scaling, source.source, mix).apply(source.source)
        self._scaling = _centred_on(self._scaling, sample.X, None)
        self.rows = self._scaling.apply(sample.X).astype(np.float32, copy=False)

        is_exact = curved and options.exact_kernel
        kept = slice(0 if is_exact and not options.keep_source_rows else None)
        both = stack_rows([self.rows, source_rows[kept].astype(np.float32)])
        if is_exact:
            owners = (SOURCE_ROWS, TARGET_ROWS) if options.keep_source_rows else (TARGET_ROWS,)
            features, self._finish = exact_features(both, owners)
        else:
            space = Space.curved(both, rng) if curved else Space()
            features = space.features(both)
            self._finish = space.predictor

        start = sample.start
        classes = start.logits.shape[1]
        self._base = start.predictor
        self._anchor = constants.ANCHOR[is_words] * worth * trust / spread(start.logits) / np.sqrt(classes / 2)
        self._centre = start.logits.mean(axis=0)
        self._prior = centred_labels(self._anchor * (start.logits - self._centre))
        source_logits = start.predictor.scores(source.source)
        source_prior = self._anchor * (source_logits - mix @ source_logits / (mix.sum() or 1))
        roots = np.sqrt(trust * constants.SOURCE_WEIGHT * source.weights[kept])
        self._source_targets = scale_rows(centred_labels(np.eye(classes)[source.labels] - source_prior)[kept], roots)
        features = scale_rows(features, np.append(np.ones(len(self._prior)), roots))
        copies = np.append(sample.copies, sample.copies.max() + 1 + np.arange(len(roots)))
        ridge = constants.NO_SOURCE_RIDGE if is_words and not len(problem.labels) else constants.RIDGE[is_words]
        self._ridge = choose_ridge(features, ridge, copies)

    def smoother(self, train: Array) -> Smoother:
        rows = len(self._prior)
        smooth = self._ridge.smoother(np.append(train, rows + np.arange(len(self._source_targets))))
        prior = self._prior[train]
        return lambda labels: self._prior + smooth(self._targets(labels, prior))[:rows]

    def predictor(self, labels: Array) -> Predictor:
        own = scaled(self._scaling, self._finish(self._ridge.weights(self._targets(labels, self._prior))))
        return blended([own, self._base], [1, self._anchor], -self._anchor * self._centre)

    def _targets(self, labels: Array, prior: Array) -> Array:
        return np.concatenate([centred_labels(labels) - prior, self._source_targets])


def _centred_on(scaling: Scaling, X: Matrix, weights: Array | None) -> Scaling:
    """Each side is centred on its own mean, as a move of the whole target says nothing of the classes."""
    if scaling.centre is None or not len(X):
        return scaling
    values = Scaling(None, np.ones(X.shape[1]), root=True).apply(X) if scaling.root else X
    return replace(scaling, centre=column_means(values) if weights is None else weights @ values / weights.sum())


def centred_labels(labels: Array) -> Array:
    """In single precision, with each row summing to 0."""
    return np.subtract(labels, row_sums(labels) / labels.shape[1], dtype=np.float32)


def check_estimator(estimator: Any) -> None:
    is_instance = hasattr(estimator, "fit") and not isinstance(estimator, type)
    if not (is_instance and has_fit_parameter(estimator, "sample_weight")):
        raise InputError(
            f"estimator must be a scikit-learn classifier whose fit takes sample_weight, not {estimator!r}."
        )


def estimator_base(estimator: Any, problem: Problem, rng: np.random.Generator) -> Base:
    """The user's classifier, fitted to the source."""
    source = sample_source(problem, MOST_DENSE_ENTRIES // 8 // problem.source_rows.stored_width, rng)
    scaling = fit_plain_scaling(source.source, problem.histogram)
    X = scaling.apply(source.source)
    fitted = _fit_clone(_seeded(estimator, rng), X, source.labels, source.weights, len(problem.classes))
    return Base(scaled(scaling, fitted), problem.source_shares, {type(estimator).__name__: 1.0}, None, skill=1.0)


class CrossFit(ModelStep):
    """Scores each fold of the rows by a clone that is fitted to the source and the other folds."""

    rounds = ESTIMATOR_ROUNDS

    def __init__(self, estimator: Any, sample: Sample, problem: Problem, rng: np.random.Generator) -> None:
        self._estimator = _seeded(estimator, rng)
        self._source = sample_source(problem, ESTIMATOR_SOURCE_ROWS, rng)
        self._source_rows = sample.scaling.apply(self._source.source).astype(np.float32)
        self._scaling = sample.scaling
        self._fold = sample.copies % ESTIMATOR_FOLDS
        self.rows = sample.scaled

    def smoother(self, train: Array) -> Smoother:
        def smooth(labels: Array) -> Array:
            scores = np.empty((len(self._fold), labels.shape[1]))
            for fold in np.unique(self._fold):
                is_held = self._fold == fold
                is_kept = ~is_held[train]
                scores[is_held] = self._fit(train[is_kept], labels[is_kept]).scores(self.rows[is_held])
            return scores

        return smooth

    def predictor(self, labels: Array) -> Predictor:
        return scaled(self._scaling, self._fit(np.arange(len(labels)), labels))

    def _fit(self, rows: Array, labels: Array) -> Foreign:
        """A row with a soft label stands once for each likely class, weighted by its probability."""
        copies, classes = np.nonzero(labels >= np.minimum(LEAST_LABEL, labels.max(axis=1, keepdims=True)))
        X = stack_rows([self._source_rows, self.rows[rows[copies]]])
        y = np.concatenate([self._source.labels, classes])
        weights = np.concatenate([constants.SOURCE_WEIGHT * self._source.weights, labels[copies, classes]])
        return _fit_clone(self._estimator, X, y, weights, labels.shape[1])


def _seeded(estimator: Any, rng: np.random.Generator) -> Any:
    is_unseeded = estimator.get_params().get("random_state", 0) is None
    return clone(estimator).set_params(random_state=int(rng.integers(2**31))) if is_unseeded else estimator


def _fit_clone(estimator: Any, X: Matrix, y: Array, weights: Array, classes: int) -> Foreign:
    takes_sparse = is_sparse(X) and get_tags(estimator).input_tags.sparse
    if is_sparse(X) and not takes_sparse and X.shape[0] * X.shape[1] > MOST_DENSE_ENTRIES:
        raise InputError(
            f"{type(estimator).__name__} takes no sparse rows, and {X.shape[0]:,} rows of {X.shape[1]:,} columns are "
            "too many to make dense. Use an estimator that takes them, such as LogisticRegression, or none."
        )
    fitted = clone(estimator).fit(stored(X, takes_sparse), y, sample_weight=weights / weights.mean())
    return Foreign(fitted, np.arange(classes), np.isin(np.arange(classes), y), takes_sparse)
