"""Step 5: how much each source counts, judged by its own SVM's scores on the target's rows."""

import numpy as np

from afield.arrays import Array, Matrix
from afield.errors import InputError
from afield.learners.multistlp.machines import Machines, warn_unconverged
from afield.numerics.graphs import neighbour_graph
from afield.numerics.matrices import softmax
from afield.numerics.smo import solve_simplex
from afield.progress import track
from afield.totals.groups import Groups

NEIGHBOURS = 5
GRAPH_ROWS = 5000
MOST_COSINE = 0.99


def source_weights(
    machines: Machines, target: Matrix, groups: Groups, shares: Array, rng: np.random.Generator
) -> Array:
    """(models, sources) gamma. Each row sums to 1 over the sources that its class can use, or is 0 if it has none."""
    rule, usable = machines.settings.source_weighting, machines.usable
    if not isinstance(rule, str):
        gamma = _given(np.asarray(rule, dtype=float), usable)
    elif rule == "uniform" or usable.shape[1] < 2:
        gamma = 1.0 * usable
    elif rule == "agreement":
        gamma = _by_agreement(machines, groups, shares, rng)
    else:
        gamma = _by_smoothness(machines, target, rule == "smooth", rng)
    return gamma / np.maximum(gamma.sum(axis=1, keepdims=True), 1e-300)


def _given(weights: Array, usable: Array) -> Array:
    if len(weights) != usable.shape[1] or not (weights * usable).any():
        raise InputError(
            f"source_weighting needs one weight for each of the {usable.shape[1]} sources, in their sorted order, "
            "and some weight on a source that has two classes."
        )
    return weights * usable


def _by_agreement(machines: Machines, groups: Groups, shares: Array, rng: np.random.Generator) -> Array:
    """A softmax of Fisher's z for the correlation of the groups' mean scores with their shares, over all classes."""
    usable, sizes = machines.usable, groups.sizes[:, None]
    if len(sizes) < 4:
        return 1.0 * usable
    surplus = (groups.counts / sizes - shares)[:, machines.labels]
    precision = 1 / (shares * (1 - shares) / sizes + groups.variance / sizes**2)[:, machines.labels]
    evidence = np.zeros(usable.shape[1])
    for block in track(np.flatnonzero(usable.any(axis=0)).tolist(), "Weighing the sources"):
        means = machines.space.averaging @ _standardised(machines.source_scores(block, rng))
        lengths = np.sqrt((precision * means**2).sum(axis=0) * (precision * surplus**2).sum(axis=0))
        cosines = (precision * means * surplus).sum(axis=0) / np.maximum(lengths, 1e-12)
        evidence[block] = np.arctanh(np.clip(cosines, -MOST_COSINE, MOST_COSINE))[usable[:, block]].mean()
    return softmax(np.where(usable, np.sqrt(len(sizes) - 3) * evidence, -1e300)) * usable


def _by_smoothness(machines: Machines, target: Matrix, standardise: bool, rng: np.random.Generator) -> Array:
    """Eq. 11: the mix of the sources' scores that differs least between neighbouring target rows."""
    rows = np.sort(rng.permutation(target.shape[0])[:GRAPH_ROWS])
    graph = neighbour_graph(target[rows], NEIGHBOURS).astype(np.float64)
    graph = graph.maximum(graph.T)
    scores = np.stack([machines.source_scores(block, rng)[rows] for block in range(len(machines.sources))], axis=2)
    gamma = 1.0 * machines.usable
    for model, usable in enumerate(machines.usable):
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
