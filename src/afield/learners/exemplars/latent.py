"""Reading latent domains from a class's likelihood matrix."""

import numpy as np
from scipy.linalg import eigh, qr

from afield.arrays import Array
from afield.numerics.matrices import unit_rows

MOST_DOMAINS = 8
FEWEST_ROWS_A_DOMAIN = 4


def read_domains(scores: Array) -> Array:
    """Each exemplar's latent domain, numbered from the largest, by spectral clustering.

    `scores` is the (n, n) likelihood matrix before the sigmoid, which would flatten it. Two rows are linked if the
    same exemplars favour them. The widest gap in the spectrum gives the number of domains, which may be one, and
    pivoted QR picks a typical row of each.
    """
    count = len(scores)
    most = min(MOST_DOMAINS, count // FEWEST_ROWS_A_DOMAIN)
    if most < 2:
        return np.zeros(count, dtype=int)
    profiles = scores - scores.mean(axis=0)
    profiles = unit_rows(profiles - profiles.mean(axis=1, keepdims=True))
    links = np.maximum(profiles @ profiles.T, 0)
    np.fill_diagonal(links, 0)
    # A faint link between all pairs keeps a stray exemplar from being a domain of its own.
    links += 0.1 * links.mean() + 1e-20
    scales = links.sum(axis=1) ** -0.5
    values, vectors = eigh(links * scales * scales[:, None], subset_by_index=(count - most - 1, count - 1))
    vectors = vectors[:, -1 - int(np.diff(values)[::-1].argmax()) :]
    typical = qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    domains = np.linalg.solve(vectors[typical].T, vectors.T).argmax(axis=0)
    return np.argsort(np.argsort(-np.bincount(domains), kind="stable"))[domains]
