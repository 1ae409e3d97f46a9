"""What tally starts from: a model of the source, the user's own model, both, or nothing."""

from dataclasses import replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import LEAF_ROWS, TreeRows, boost
from afield.learners.calibration import implied_skill
from afield.learners.features import Space
from afield.learners.sampling import sample_source
from afield.learners.scaling import fit_round_scaling
from afield.learners.source.blend import CURVED_ROWS, MOST_NUMBERS, Base, fit_source_blend
from afield.learners.tally.sample import Options, chance_share, sample_groups, without_scores
from afield.learners.tally.steps import estimator_base
from afield.numerics.cholesky import ridge_weights
from afield.numerics.matrices import is_sparse, softmax
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.predictors.blend import Root, blended, flattened
from afield.predictors.columns import Columns, array_columns
from afield.predictors.linear import Linear
from afield.predictors.paired import without_part
from afield.predictors.scaled import Scaled
from afield.problem.problem import GivenBase, Problem

COPY_TREES = {"rounds": 50, "learning_rate": 0.5, "min_data_in_leaf": LEAF_ROWS}
COPY_RIDGE = 0.01
OUTWEIGHED_ROWS = 3000  # of a source that only gives self-training its start


def starting_base(problem: Problem, options: Options, rng: np.random.Generator) -> Base:
    fitted = None
    if len(problem.labels) and options.estimator is not None:
        fitted = estimator_base(options.estimator, problem, rng)
    elif len(problem.labels):
        source = sample_source(problem, OUTWEIGHED_ROWS, rng) if _is_outweighed(problem) else problem
        fitted = fit_source_blend(source, options.keep_source_rows, rng)
    if fitted is not None and problem.base is None:
        return fitted
    target = problem.source_rows if problem.target_rows is None else problem.target_rows
    X = target.take(sample_positions(target.shape[0], CURVED_ROWS, rng, stable=True))
    columns = _table_columns(X, problem) if fitted is None else fitted.columns
    if problem.base is None:
        return _flat(X, columns, len(problem.classes))
    given = _given(problem.base, problem, X, columns, rng)
    return given if fitted is None else _joined(fitted, given)


def _is_outweighed(problem: Problem) -> bool:
    """Will the target teach all that more of the source could?

    It will if its rows are no table, and it has more exact totals, of random groups, than the blend would take rows.
    """
    groups = problem.groups
    target = problem.target_rows
    if groups is None or target is None or np.sum(~groups.variance.any(axis=1)) < constants.FEATURE_SOURCE_ROWS:
        return False
    rng = np.random.default_rng(0)
    rows = sample_groups([groups], np.ones(target.shape[0]), CURVED_ROWS, rng)
    X = target.take(rows)
    if _table_columns(X, problem) is not None:
        return False
    return chance_share(X, groups.of_rows(rows)[0].index, rng) >= constants.CHANCE_SHARE[1]


def _table_columns(X: Matrix, problem: Problem) -> Columns | None:
    """The rows' columns if they are a table's. With no labels to tell, many numbers alone are measures of one thing."""
    X = X[:, : problem.own_features]
    columns = array_columns(X) if problem.columns is None else problem.columns
    if len(columns.numbers) < constants.MANY_NUMBERS:
        return columns if len(columns) else None
    is_mixed = len(columns.categories) and len(columns.numbers) <= MOST_NUMBERS and not problem.histogram
    return columns if is_mixed else None


def _flat(X: Matrix, columns: Columns | None, classes: int) -> Base:
    predictor = Linear(np.zeros((X.shape[1], classes)), np.zeros(classes))
    skill = constants.FEATURE_SKILL[1] * (columns is None)
    return Base(predictor, np.full(classes, 1 / classes), {}, columns, not is_sparse(X), skill)


def _given(given: GivenBase, problem: Problem, X: Matrix, columns: Columns | None, rng: np.random.Generator) -> Base:
    """The user's model. Its own word for the class shares, and for its skill, is all that there is to go by."""
    predictor = given.predictor
    effects = None
    if not given.score_features and problem.target is not None:
        within = given.grouped_predictor or predictor
        predictor, effects = _condensed(within, predictor, without_scores(X, problem), columns, problem.histogram, rng)
    if effects is not None and not problem.groupings:
        predictor = blended([predictor, effects], [1, 1], np.zeros(len(problem.classes)))
        effects = None
    base = Base(predictor, problem.source_shares, {given.name: 1.0}, columns, not is_sparse(X), effects=effects)
    if problem.target is None:
        return base
    proba = predictor.proba(X)
    skill = min(implied_skill(proba), 1.0 if columns is None else constants.TABLE_SKILL[0])
    return replace(base, shares=proba.mean(axis=0), skill=skill, unproven=(predictor,) * bool(given.score_features))


def _joined(fitted: Base, given: Base) -> Base:
    """Equal parts, as the source cannot judge a model that may have been fitted to it."""
    parts = (fitted.predictor, given.predictor)
    zero = np.zeros(len(fitted.shares))
    members = {name: share / 2 for name, share in (fitted.members | given.members).items()}
    effects = None if given.effects is None else blended([given.effects], [0.5], zero)
    return replace(fitted, predictor=blended(parts, [0.5, 0.5], zero), members=members, unproven=parts, effects=effects)


def _condensed(
    within: Predictor, overall: Predictor, X: Matrix, columns: Columns | None, histogram: bool, rng: np.random.Generator
) -> tuple[Predictor, Predictor | None]:
    """An afield model as a root and one correction, and its group effects, so that updates do not pile up.

    The root is the first model of the chain, and is kept as it is. What was added since is copied, on these rows.
    """
    terms, _ = flattened(within)
    logits = within.scores(X)
    zero = np.zeros(logits.shape[1])
    weight, rest = without_part(overall, within)
    effects = None if overall is within else blended([rest, within], [1, weight - 1], zero)
    if not any(isinstance(part, Root) for part in terms):
        return Root((within,), np.ones(1), zero), effects
    if effects is not None:
        effects = _copy(effects, logits, X, columns, histogram, rng)
    kept = {part: weight for part, weight in terms.items() if isinstance(part, Root | Linear)}
    if len(kept) == len(terms):
        return within, effects
    root = blended(list(kept), list(kept.values()), zero)
    added = _copy(blended([within, root], [1, -1], zero), root.scores(X), X, columns, histogram, rng)
    return blended([root, added], [1, 1], zero), effects


def _copy(
    added: Predictor, start: Array, X: Matrix, columns: Columns | None, histogram: bool, rng: np.random.Generator
) -> Predictor:
    """A model of a fixed size that adds to the logits `start` what this one does."""
    scores = added.scores(X)
    mean = scores.mean(axis=0)
    if columns is not None:
        rows = TreeRows(columns.values(X), softmax(start + scores), np.ones(len(start)), start + mean)
        return blended([boost(columns, rows, COPY_TREES)], [1], mean)
    if is_sparse(X):  # all that is learnt from words is linear
        return added
    scaling = fit_round_scaling(X, histogram)
    rows = scaling.apply(X).astype(np.float32)
    space = Space.curved(rows, rng)
    weights = ridge_weights(space.features(rows), (scores - mean).astype(np.float32), np.ones(len(rows)), COPY_RIDGE)
    return blended([Scaled(scaling, space.predictor(weights))], [1], mean)
