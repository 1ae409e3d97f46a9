"""Integer noise that gives class counts label differential privacy."""

import math
from collections.abc import Callable
from numbers import Real
from threading import Lock

import numpy as np

from afield.arrays import Array
from afield.errors import InputError

DEFAULT_EPSILON = 1.0

# Below this the noise is thousands of rows a count, and nothing could be learnt.
LEAST_EPSILON = 0.001

_OPENDP_SWITCH = Lock()


def check_epsilon(epsilon: float) -> None:
    if isinstance(epsilon, bool) or not isinstance(epsilon, Real) or not LEAST_EPSILON <= epsilon < math.inf:
        raise InputError(f"epsilon must be a finite number of at least {LEAST_EPSILON}, such as 1, not {epsilon!r}.")


def noise_variance(epsilon: float, classes: int) -> float:
    """The variance of each released count, whose noise z has probability proportional to exp(-|z| / scale)."""
    rate = 1 / _scale(epsilon, classes)
    return 2 * math.exp(-rate) / math.expm1(-rate) ** 2


def private_release(counts: Array, epsilon: float) -> tuple[Array, float]:
    """(G, k) counts with noise from OpenDP, which takes no seed, and its variance."""
    return _release(counts, epsilon, _add_opendp_noise)


def simulate_release(counts: Array, epsilon: float, rng: np.random.Generator) -> tuple[Array, float]:
    """The same distribution as `private_release`, repeatably. For experiments: it protects nothing."""

    def add_noise(values: Array, scale: float) -> Array:
        up, down = rng.geometric(-math.expm1(-1 / scale), size=(2, *values.shape))
        return values + up - down

    return _release(counts, epsilon, add_noise)


def _scale(epsilon: float, classes: int) -> float:
    """Changing one label moves two counts by one. With two classes only one count is measured."""
    check_epsilon(epsilon)
    return (1 if classes == 2 else 2) / epsilon


def _release(counts: Array, epsilon: float, add_noise: Callable[[Array, float], Array]) -> tuple[Array, float]:
    counts = np.asarray(counts).astype(np.int64)
    classes = counts.shape[1]
    noisy = add_noise(counts[:, :1] if classes == 2 else counts, _scale(epsilon, classes))
    if classes == 2:
        noisy = np.column_stack([noisy, counts.sum(axis=1) - noisy[:, 0]])
    return noisy, noise_variance(epsilon, classes)


def _add_opendp_noise(values: Array, scale: float) -> Array:
    from opendp import domains, measurements, metrics, mod

    # OpenDP's Laplace mechanism needs a global switch, which one thread at a time sets, and leaves as it was found.
    with _OPENDP_SWITCH:
        was_enabled = "contrib" in mod.GLOBAL_FEATURES
        mod.enable_features("contrib")
        try:
            space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l1_distance(T="i64")
            noisy = measurements.make_laplace(*space, scale=float(scale))(values.ravel().tolist())
        finally:
            if not was_enabled:
                mod.disable_features("contrib")
    return np.array(noisy, dtype=np.int64).reshape(values.shape)
