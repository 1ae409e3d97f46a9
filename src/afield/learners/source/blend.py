"""A blend of unlike models of the source. Each fails on a new domain in its own way, so their mean fails less."""

from dataclasses import dataclass, replace

import numpy as np

from afield.arrays import Array, Matrix
from afield.learners import constants
from afield.learners.boosting import TreeRows, boost, leaf_rows
from afield.learners.calibration import log_loss, ramp, skill, spread, stack
from afield.learners.parallel import in_parallel
from afield.learners.sampling import Folds, domain_folds, sample_source
from afield.learners.scaling import fit_plain_scaling
from afield.learners.source import members as kinds
from afield.learners.source.blanks import with_neutral_blanks
from afield.learners.source.logistic import as_predictor, fit_logistic
from afield.learners.source.members import LOGISTIC, Member, log_shares
from afield.learners.source.tuning import ROUGH_TOLERANCE, USUAL_C, choose_C, fit_on_source
from afield.numerics.matrices import is_sparse, softmax
from afield.numerics.sampling import sample_positions
from afield.predictors.base import Predictor
from afield.predictors.blend import blended
from afield.predictors.columns import Columns, array_columns
from afield.predictors.foreign import IMPOSSIBLE
from afield.predictors.scaled import Scaling
from afield.problem.problem import Problem

# Limits on cost.
MOST_SOURCE_ENTRIES = 2**23
MOST_NUMBERS = 300  # for trees
STACKED_ROWS = 3000
CURVED_ROWS = 10_000  # of the target, that a kernel learns from
# A held-out log loss must be under this share of another's to count as better; and of chance, to carry over.
BETTER = 0.995
FAR_BETTER = 0.9
CARRIES_OVER = 0.98


@dataclass(frozen=True, eq=False)
class Base:
    """The model that tally starts from."""

    predictor: Predictor  # its scores are logits for a new domain with these class shares
    shares: Array
    members: dict[str, float]  # each one's share of the logits; none if it is flat
    columns: Columns | None  # those of a table, which suit trees
    is_curved: bool = False  # is more than a linear model wanted?
    skill: float = 0.0  # on held-out domains; on a table, that of logistic regression
    unproven: tuple[Predictor, ...] = ()  # parts that it is the mean of, whose weights no held-out rows have checked
    effects: Predictor | None = None  # what an earlier fit learnt of groups' effects

    @property
    def is_flat(self) -> bool:
        return not self.members

    @property
    def separability(self) -> float:
        """0 to 1: how far the classes are clear enough for a model to learn from its own labels."""
        return ramp(self.skill, constants.FEATURE_SKILL if self.columns is None else constants.TABLE_SKILL)


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """The members' scores of rows from domains that they were not fitted to."""

    scores: Array  # (members, n, k)
    labels: Array
    weights: Array
    log_shares: Array  # (n, k) of each row's own fold, as no member could foresee a change in them

    def loss(self, scores: Array) -> float:
        return log_loss(scores + self.log_shares, self.labels, self.weights)

    def skill(self, scores: Array) -> float:
        return skill(softmax(scores + self.log_shares), np.exp(self.log_shares), self.labels, self.weights)


def fit_source_blend(problem: Problem, keep_source_rows: bool, rng: np.random.Generator) -> Base:
    """Logistic regression with trees and an additive model on a table, naive Bayes on words, and else kernels."""
    most = min(constants.TABLE_SOURCE_ROWS, MOST_SOURCE_ENTRIES // problem.source_rows.stored_width)
    most = max(most, constants.FEATURE_SOURCE_ROWS)
    sample = sample_source(problem, most, rng)
    scaling = fit_plain_scaling(sample.source, sample.histogram)
    columns = table_columns(sample, scaling, rng)
    if columns is None:
        sample = sample_source(sample, constants.FEATURE_SOURCE_ROWS, rng)
    X = scaling.apply(sample.source).astype(np.float32, copy=False)
    has_one_unit = is_sparse(X) or sample.histogram

    for domains in (sample.domains, 0 * sample.domains):
        folds = domain_folds(X, sample.labels, domains, rng, sample.people)
        C = USUAL_C if has_one_unit else choose_C(X, sample, folds)
        members = _members(sample, columns, scaling, X, C, keep_source_rows, rng) if folds else []
        if not members:  # nothing can be held out, so there is nothing to weigh
            return Base(fit_on_source(problem, sample, scaling, X, C), problem.source_shares, {LOGISTIC: 1.0}, columns)
        by_fold, held = _cross_validated(members, sample, folds, rng)
        weights = _weigh(members, held, columns is not None)
        blend = np.tensordot(weights, held.scores, 1)
        # Domains so unlike that nothing carries over cannot rank the members, and then latent ones must.
        if held.loss(blend) < CARRIES_OVER * held.loss(0 * blend) or not domains.any():
            break

    shares = problem.source_shares
    prior = log_shares(problem.labels, problem.weights, len(shares))
    linear_weight = _weigh(members[:1], replace(held, scores=held.scores[:1]), columns is not None)
    linear = linear_weight * held.scores[0]
    # Blending alone gains a few per cent. That is not worth giving up most of a large target's totals for a kernel.
    costs_totals = columns is None and any(np.sum(groups.index >= 0) > CURVED_ROWS for groups in problem.groupings)
    is_curved = held.loss(blend) < (FAR_BETTER if costs_totals else BETTER) * held.loss(linear)
    if not (is_curved or has_one_unit or columns):
        members = members[:1]  # as good, and far quicker
        weights = linear_weight
    logistic = blended([fit_on_source(problem, sample, scaling, X, C)], [1], -prior)
    others = _refitted(members[1:], by_fold, sample, folds)
    predictor = blended([logistic, *others], weights, np.where(shares > 0, prior, IMPOSSIBLE))
    if columns is not None:
        predictor = with_neutral_blanks(_finished(predictor, sample, columns, rng), sample, columns, rng)
    sizes = weights * [spread(scores) for scores in held.scores[: len(members)]]
    names = np.array([member.name for member in members])
    parts = {str(name): float(sizes[names == name].sum() / sizes.sum()) for name in names[weights > 0]}
    is_curved = not is_sparse(X) and (is_curved or has_one_unit)
    return Base(predictor, shares, parts, columns, is_curved, held.skill(blend if columns is None else linear))


def table_columns(sample: Problem, scaling: Scaling, rng: np.random.Generator) -> Columns | None:
    """The rows' columns if they are a table's. Not if they are words, or many measures of one thing, as pixels are."""
    columns = array_columns(sample.source) if sample.columns is None else sample.columns
    if len(columns.numbers) < constants.MANY_NUMBERS:
        return columns if len(columns) else None
    if len(columns.numbers) > MOST_NUMBERS or sample.histogram:
        return None
    # Many measures of one thing tell its classes apart along straight lines.
    sample = sample_source(sample, STACKED_ROWS, rng)
    X = scaling.apply(sample.source).astype(np.float32, copy=False)
    parameters = fit_logistic(X, sample.labels, sample.weights, len(sample.classes), USUAL_C, tol=ROUGH_TOLERANCE)
    linear_skill = skill(as_predictor(parameters).proba(X), sample.source_shares, sample.labels, sample.weights)
    return columns if linear_skill < constants.TABLE_SKILL[0] else None


def _members(
    sample: Problem,
    columns: Columns | None,
    scaling: Scaling,
    X: Matrix,
    C: float,
    keep_source_rows: bool,
    rng: np.random.Generator,
) -> list[Member]:
    """Logistic regression comes first."""
    members = [kinds.logistic(sample, scaling, X, C)]
    if columns is not None:
        members += [kinds.trees(sample, columns, rng), kinds.additive(sample, columns, scaling, X, C)]
    elif not is_sparse(X):
        members += kinds.kernel_members(sample, scaling, keep_source_rows)
    has_words = is_sparse(X) and (columns is None or columns.width < X.shape[1])
    if has_words and X[:, 0 if columns is None else columns.width :].min() >= 0:
        members.append(kinds.naive_bayes(sample, scaling, X, 0 if columns is None else columns.width))
    return members


def _cross_validated(
    members: list[Member], sample: Problem, folds: Folds, rng: np.random.Generator
) -> tuple[dict[Member, list[Predictor]], _HeldOut]:
    """Each member's model without each fold, and its scores of some of the rows held out."""
    share = STACKED_ROWS / sum(len(held) for _, held in folds)
    scored = [held[sample_positions(len(held), int(share * len(held)) + 1, rng, stable=True)] for _, held in folds]

    def fit(job: tuple[Member, int]) -> tuple[Predictor, Array]:
        member, fold = job
        predictor = member.fit(*folds[fold])
        return predictor, predictor.scores(sample.source[scored[fold]])

    numbers = range(len(folds))
    jobs = [(member, fold) for member in [*members[1:], members[0]] for fold in numbers]  # the quickest last
    fits = dict(zip(jobs, in_parallel(fit, jobs, "Source models", n_jobs=-1), strict=True))

    models = {member: [fits[member, fold][0] for fold in numbers] for member in members}
    scores = np.stack([np.concatenate([fits[member, fold][1] for fold in numbers]) for member in members])
    shares = [log_shares(sample.labels[held], sample.weights[held], len(sample.classes)) for _, held in folds]
    rows = np.concatenate(scored)
    shares_by_row = np.repeat(shares, [len(own) for own in scored], axis=0)
    return models, _HeldOut(scores, sample.labels[rows], sample.weights[rows], shares_by_row)


def _refitted(
    members: list[Member], by_fold: dict[Member, list[Predictor]], sample: Problem, folds: Folds
) -> list[Predictor]:
    """Each member's model of the whole sample."""
    everything = np.arange(len(sample.labels))
    sizes = np.array([len(rows) for rows, _ in folds])

    def refit(member: Member) -> Predictor:
        if member.is_bagged:
            return blended(by_fold[member], sizes / sizes.sum(), np.zeros(len(sample.classes)))
        return member.fit(everything, everything[:0])

    return in_parallel(refit, members, "Source models", n_jobs=-1)


def _weigh(members: list[Member], held: _HeldOut, is_table: bool) -> Array:
    """The next domain will not be like those held out, so however many their rows, they count as a few."""
    shares = np.array([member.table_share for member in members])
    spreads = np.array([spread(scores) for scores in held.scores])
    scales = np.where([member.is_calibrated for member in members], 1, spreads[0] / spreads)
    rows = min(len(held.labels), constants.HELD_OUT_ROWS)
    return stack(
        held.scores,
        lambda scores: -rows * held.loss(scores),
        scales * shares / shares.sum(),
        constants.TABLE_SCALE_DEVIATION if is_table else constants.FEATURE_SCALE_DEVIATION,
    )


def _finished(blend: Predictor, sample: Problem, columns: Columns, rng: np.random.Generator) -> Predictor:
    """With a few small trees on all rows. The folds' trees make too little of what only one domain shows."""
    rows = TreeRows(columns.values(sample.source), sample.labels, sample.weights, blend.scores(sample.source))
    settings = constants.FINISHING_TREES | {"min_data_in_leaf": leaf_rows(sample.source_people)}
    trees = boost(columns, rows, settings | {"seed": int(rng.integers(2**30))})
    return blended([blend, trees], [1, 1], np.zeros(len(sample.classes)))
