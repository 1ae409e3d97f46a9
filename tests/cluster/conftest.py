import pytest
from distributed import Client, LocalCluster

from afield.learners import constants
from afield.learners.source import estimator
from afield.learners.tally import sample


@pytest.fixture(scope="package")
def client():
    """Two worker processes on loopback. It is not the active client, so that other tests can do without one."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def small_samples(monkeypatch):
    """Samples smaller than the tests' tables, so that the learners go on to sum over all rows."""
    monkeypatch.setattr(estimator, "TUNING_ROWS", 150)
    monkeypatch.setattr(constants, "TABLE_SOURCE_ROWS", 150)
    monkeypatch.setattr(constants, "FEATURE_SOURCE_ROWS", 150)
    monkeypatch.setattr(sample, "CURVED_ROWS", 200)
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    monkeypatch.setattr(sample, "FEWEST_SAMPLED_GROUPS", 10)
