import pytest
from distributed import Client, LocalCluster

from afield.learners.source import blend, estimator
from afield.learners.tally import with_totals, workspace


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
    monkeypatch.setattr(blend, "SAMPLE_ROWS", 150)
    monkeypatch.setattr(workspace, "SOURCE_ROWS", 150)
    monkeypatch.setattr(with_totals, "SAMPLE_ROWS", 200)
