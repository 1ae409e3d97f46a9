"""Latent domains as a picture, and what they follow."""

from collections.abc import Sequence

import numpy as np

from afield.arrays import Array, Matrix
from afield.diagnostics.moments import affordable_rows, leading, moments, ratio, take
from afield.diagnostics.records import LatentMap
from afield.names import name_text
from afield.numerics.sampling import sample_positions
from afield.problem.findings import LatentDomains
from afield.problem.problem import Problem

MOST_MAPS = 3
MAP_SIDE = 64
MAPPED_ROWS = 512
FEATURES_NAMED = 3


def latent_maps(
    problem: Problem, found: Sequence[LatentDomains], names: Sequence[str], columns: Sequence[str]
) -> tuple[LatentMap, ...]:
    """Maps of the largest classes that have several latent domains; if none has, of the largest class."""
    by_size = sorted(found, key=lambda latent: -len(latent.rows))
    largest = [latent for latent in by_size if np.ptp(latent.domains) > 0][:MOST_MAPS] or by_size[:1]
    return tuple(_latent_map(problem, latent, names, columns) for latent in largest)


def _latent_map(problem: Problem, latent: LatentDomains, names: Sequence[str], columns: Sequence[str]) -> LatentMap:
    _, blocks, sizes = np.unique(latent.domains, return_inverse=True, return_counts=True)
    known = problem.domains[latent.rows]
    order = np.lexsort((known, blocks))
    order = order[sample_positions(len(order), affordable_rows(problem.source, MAPPED_ROWS))]

    explained = _explained_beyond_chance(take(problem.source, latent.rows[order]), blocks[order])
    memberships = (known[order, None] == np.unique(known[order])).astype(np.float64)
    follows_sources = _explained_beyond_chance(memberships, blocks[order]).any()
    tallies = [np.bincount(known[blocks == block]) for block in range(len(sizes))] if follows_sources else []
    return LatentMap(
        label=name_text(problem.classes[latent.label]),
        sizes=sizes,
        likelihoods=_averaged_down(_relative_log_odds(latent.likelihoods[np.ix_(order, order)])),
        features=tuple(names[feature] for feature in leading(explained, columns, FEATURES_NAMED)),
        sources=tuple(problem.domain_names[tally.argmax()] for tally in tallies),
        source_shares=np.array([tally.max() / tally.sum() for tally in tallies]),
    )


def _explained_beyond_chance(X: Matrix, blocks: Array) -> Array:
    """The share of each column's variance that lies between blocks, or 0 where chance could explain it."""
    members = (blocks[:, None] == np.unique(blocks)).astype(np.float64)
    stats = moments(X)
    sizes = members.sum(axis=0)
    between = (X.T @ members / sizes - stats.mean[:, None]) ** 2 @ sizes / stats.rows
    explained = ratio(between, stats.variance)
    # By chance, rows * explained is about chi-squared. This bounds its tail for all the columns at once.
    freedom = len(sizes) - 1
    surprise = np.log(X.shape[1]) + 2
    return explained * (stats.rows * explained > freedom + 2 * np.sqrt(freedom * surprise) + 2 * surprise)


def _relative_log_odds(likelihoods: Array) -> Array:
    """Likelihoods crowd near 1, and some rows suit every exemplar. Centred log odds show the blocks despite both."""
    bounded = np.clip(likelihoods.astype(np.float64), 1e-12, 1 - 1e-12)
    log_odds = np.log(bounded / (1 - bounded))
    log_odds -= log_odds.mean(axis=0)
    return log_odds - log_odds.mean(axis=1, keepdims=True)


def _averaged_down(matrix: Array) -> Array:
    edges = np.linspace(0, len(matrix), min(len(matrix), MAP_SIDE) + 1).astype(int)
    sums = np.add.reduceat(np.add.reduceat(matrix, edges[:-1], axis=0), edges[:-1], axis=1)
    return (sums / np.outer(np.diff(edges), np.diff(edges))).astype(np.float16)
