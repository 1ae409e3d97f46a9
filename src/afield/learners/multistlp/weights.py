"""How much each source row counts, and each source.

Rows are weighted by kernel mean matching (Eq. 8; Huang et al. 2007), which moves a source's mean towards the
target's. A source is judged by its own SVM's scores on the target's rows.
"""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.multistlp.spaces import TARGET, SourceRows, Space
from afield.learners.multistlp.svms import CoupledSVMs, warn_unconverged
from afield.numerics.dual import Dual, Solution
from afield.numerics.graphs import neighbour_graph
from afield.numerics.matrices import softmax
from afield.numerics.sampling import sample_positions
from afield.numerics.smo import solve_simplex
from afield.progress import track
from afield.totals.groups import Groups

MOST_GROWTH = 10
MATCHING_TOL = 1e-2
GRAPH_NEIGHBOURS = 5
GRAPH_ROWS = 5000
MOST_COSINE = 0.99


def matched_weights(space: Space, sources: Sequence[SourceRows], groups: Groups, ridge: float) -> list[Array]:
    """Each source's row weights, after `match_means`."""
    mix = groups.sizes / groups.sizes.sum()
    changes = [match_means(space, block, source.weights, mix, ridge) for block, source in enumerate(sources)]
    if not all(change.converged for change in changes):
        warn_unconverged()
    return [source.weights + change.coefficients for source, change in zip(sources, changes, strict=True)]


def match_means(space: Space, block: int, weights: Array, mix: Array, ridge: float) -> Solution:
    """Coefficients s - weights, for the s that minimises 1/2 |sum_j s_j phi(x_j) - n mean|^2 + mu/2 sum_j s_j^2 / w_j.

    The sum of s stays n, that of the `weights` w, and no weight grows more than tenfold. The target's mean is the
    rows of the last block in the proportions `mix`, and mu is `ridge` times the source's variance in that space.
    """
    total = weights.sum()
    to_source = space.on_block(block, block, weights)
    to_target = total * space.on_block(block, TARGET, mix)
    variance = max(weights @ space.diagonal(block) / total - weights @ to_source / total**2, 0)
    # A constant in the targets changes nothing, as the coefficients sum to 0, but the solver would have to find it.
    gaps = to_target - to_source - np.mean(to_target - to_source)
    dual = Dual(gaps, -weights, (MOST_GROWTH - 1) * weights, ridge=ridge * variance / weights)
    return space.solve(dual, MATCHING_TOL * max(1, ridge * variance), block)


def source_weights(svms: CoupledSVMs, target: Matrix, groups: Groups, shares: Array, rng: np.random.Generator) -> Array:
    """(models, sources) gamma. Each row sums to 1 over the sources that its class can use, or is 0 if it has none."""
    rule = svms.settings.source_weighting
    usable = svms.usable
    if not isinstance(rule, str):
        gamma = _given(np.asarray(rule, dtype=float), usable)
    elif rule == "uniform" or usable.shape[1] < 2:
        gamma = 1.0 * usable
    elif rule == "agreement":
        gamma = _by_agreement(svms, groups, shares, rng)
    else:
        gamma = _by_smoothness(svms, target, rule == "smooth", rng)
    return gamma / np.maximum(gamma.sum(axis=1, keepdims=True), 1e-300)


def _given(weights: Array, usable: Array) -> Array:
    if len(weights) != usable.shape[1] or not (weights * usable).any():
        raise InputError(
            f"source_weighting needs one weight for each of the {usable.shape[1]} sources, in their sorted order, "
            "and some weight on a source that has two classes."
        )
    return weights * usable


def _by_agreement(svms: CoupledSVMs, groups: Groups, shares: Array, rng: np.random.Generator) -> Array:
    """A softmax of Fisher's z for the correlation of the groups' mean scores with their shares, over all classes."""
    usable = svms.usable
    sizes = groups.sizes[:, None]
    if len(sizes) < 4:
        return 1.0 * usable
    surplus = (groups.counts / sizes - shares)[:, svms.labels]
    precision = 1 / (shares * (1 - shares) / sizes + groups.variance / sizes**2)[:, svms.labels]
    evidence = np.zeros(usable.shape[1])
    for block in track(np.flatnonzero(usable.any(axis=0)).tolist(), "Weighing the sources"):
        means = svms.space.averaging @ _standardised(svms.source_scores(block, rng))
        lengths = np.sqrt((precision * means**2).sum(axis=0) * (precision * surplus**2).sum(axis=0))
        cosines = (precision * means * surplus).sum(axis=0) / np.maximum(lengths, 1e-12)
        evidence[block] = np.arctanh(np.clip(cosines, -MOST_COSINE, MOST_COSINE))[usable[:, block]].mean()
    return softmax(np.where(usable, np.sqrt(len(sizes) - 3) * evidence, -1e300)) * usable


def _by_smoothness(svms: CoupledSVMs, target: Matrix, standardise: bool, rng: np.random.Generator) -> Array:
    """Eq. 11: the mix of the sources' scores that differs least between neighbouring target rows."""
    rows = sample_positions(target.shape[0], GRAPH_ROWS, rng)
    graph = neighbour_graph(target[rows], GRAPH_NEIGHBOURS).astype(np.float64)
    graph = graph.maximum(graph.T)
    scores = np.stack([svms.source_scores(block, rng)[rows] for block in range(len(svms.sources))], axis=2)
    gamma = 1.0 * svms.usable
    for model, usable in enumerate(svms.usable):
        H = (_standardised(scores[:, model]) if standardise else scores[:, model])[:, usable]
        roughness = H.T @ (graph.sum(axis=1)[:, None] * H - graph @ H)
        if np.trace(roughness) > 0:
            solution = solve_simplex(roughness / np.trace(roughness), np.zeros(len(roughness)), 1e-6)
            gamma[model, usable] = solution.coefficients
            if not solution.converged:
                warn_unconverged()
    return gamma


def _standardised(scores: Array) -> Array:
    return (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-12)
