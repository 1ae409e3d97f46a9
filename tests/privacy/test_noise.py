import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from opendp import measurements, mod
from scipy import stats

from afield import InputError
from afield.privacy.noise import noise_variance, private_release, simulate_release

DRAWS = 30_000


def simulated(counts, epsilon):
    return simulate_release(counts, epsilon, np.random.default_rng(0))


def fit_to_laplace(noise, rate):
    """The p-value of a chi-squared test against SciPy's discrete Laplace distribution, with the tails pooled."""
    edge = int(stats.dlaplace(rate).ppf(0.99))
    seen = np.bincount(np.clip(noise.ravel(), -edge, edge) + edge, minlength=2 * edge + 1)
    expected = np.diff([0, *stats.dlaplace(rate).cdf(np.arange(-edge, edge)), 1])
    return stats.chisquare(seen, expected * noise.size).pvalue


@pytest.mark.parametrize("release", [private_release, simulated])
@pytest.mark.parametrize(("classes", "epsilon", "rate"), [(2, 1, 1), (2, 0.5, 0.5), (3, 1, 0.5), (4, 3, 1.5)])
def test_the_noise_has_the_stated_distribution(release, classes, epsilon, rate):
    counts = np.full((DRAWS // (1 if classes == 2 else classes), classes), 5)
    noisy, variance = release(counts, epsilon)
    noise = (noisy - counts)[:, :1] if classes == 2 else noisy - counts
    # OpenDP takes no seed, so a right answer fails once in a billion runs. A scale that is 20% out always does.
    assert fit_to_laplace(noise, rate) > 1e-9
    assert fit_to_laplace(noise, 1.2 * rate) < 1e-9
    assert variance == pytest.approx(stats.dlaplace(rate).var())
    if classes == 2:
        assert (noisy.sum(axis=1) == 10).all()
    else:
        assert abs(np.corrcoef(noise[:, 0], noise[:, 1])[0, 1]) < 0.08


def test_seeding_numpy_does_not_repeat_the_noise_and_opendp_is_left_as_found():
    from opendp.mod import GLOBAL_FEATURES

    releases = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        releases.append(private_release(np.zeros((100, 3)), 1)[0])
    assert not np.array_equal(*releases)
    assert "contrib" not in GLOBAL_FEATURES


@pytest.mark.parametrize("epsilon", [0, -1, np.inf, np.nan, "1", True])
def test_a_bad_epsilon_is_refused(epsilon):
    with pytest.raises(InputError, match="epsilon"):
        noise_variance(epsilon, 2)


def test_concurrent_releases_share_opendps_switch_and_leave_it_off(monkeypatch):
    make_laplace = measurements.make_laplace
    pauses = iter([0.05, 0.15])

    def slowly(*space, scale):
        # Unguarded, the first call turns the switch off while the second waits here.
        time.sleep(next(pauses))
        return make_laplace(*space, scale=scale)

    monkeypatch.setattr(measurements, "make_laplace", slowly)
    with ThreadPoolExecutor(2) as pool:
        releases = list(pool.map(private_release, np.full((2, 1, 2), 5), [1, 1]))
    assert [counts.sum() for counts, _ in releases] == [10, 10]
    assert "contrib" not in mod.GLOBAL_FEATURES
