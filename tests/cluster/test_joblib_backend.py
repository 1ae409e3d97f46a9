"""The learners' loops under joblib's Dask backend."""

import os

import numpy as np
import pytest
from joblib import parallel_config
from samples import shifted_blobs

import afield
from afield.learners.multistlp import svms
from afield.learners.parallel import in_parallel
from afield.messages import gather_messages, warn
from afield.problem.rows import ArrayRows

SAMPLE = shifted_blobs(classes=3, rows=60, target_rows=120)


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "name", ["LowRankExemplarClassifier", "DomainAdaptationMachine", "MultiSourceTransferSVM", "AutoClassifier"]
)
def test_loops_run_on_the_workers_and_give_the_same_model(client, monkeypatch, name):
    monkeypatch.setattr(svms, "LEAST_PARALLEL_WORK", 0)
    expected = getattr(afield, name)().fit(SAMPLE.X, SAMPLE.y, **SAMPLE.with_totals)
    before = tasks_run(client)
    with parallel_config(backend="dask", client=client):
        model = getattr(afield, name)().fit(SAMPLE.X, SAMPLE.y, **SAMPLE.with_totals)
    assert tasks_run(client) > before
    np.testing.assert_allclose(model.predict_proba(SAMPLE.new_X), expected.predict_proba(SAMPLE.new_X), atol=1e-6)


def test_a_named_scheduler_runs_the_loops_of_a_fit_in_memory(client):
    before = tasks_run(client)
    afield.fit(*SAMPLE.source, method="exemplars", scheduler=client)
    assert tasks_run(client) > before


def test_sums_of_rows_in_memory_stay_in_this_process(client):
    array, here = ArrayRows(np.ones((4096, 1024), np.float32)), os.getpid()
    with parallel_config(backend="dask", client=client):
        (rows_summed_here,) = array.total(lambda rows, _: (len(rows) * (os.getpid() == here),), lambda _: None)
    assert rows_summed_here == 4096


@pytest.mark.parametrize("on_cluster", [False, True])
def test_warnings_in_a_loop_reach_the_caller_once(client, on_cluster):
    backend = {"backend": "dask", "client": client} if on_cluster else {}
    with parallel_config(**backend), gather_messages() as messages, pytest.warns(afield.AfieldWarning) as caught:
        in_parallel(lambda item: warn(f"item {item}"), [1, 2], "", n_jobs=2)
    assert sorted(message.text for message in messages) == ["item 1", "item 2"]
    assert len(caught) == 2
