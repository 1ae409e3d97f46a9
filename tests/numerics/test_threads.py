"""Work inside work starts no more threads, and large inputs give what small ones do."""

import threading
import time

import numpy as np
import pandas as pd
import pytest

import afield
from afield.encoding import encoding
from afield.io import reading
from afield.learners.parallel import in_parallel
from afield.numerics import threads
from afield.predictors import base


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def thread_of(_):
    time.sleep(0.01)
    return threading.get_ident()


def by_joblib(work, items):
    return in_parallel(work, items, "Testing", n_jobs=-1)


@pytest.mark.parametrize("outer", [threads.on_threads, by_joblib])
@pytest.mark.parametrize("inner", [threads.on_threads, by_joblib])
def test_nested_work_stays_on_its_thread(outer, inner):
    used = outer(lambda _: set(inner(thread_of, range(3))), range(6))
    assert all(len(own) == 1 for own in used)
    assert 1 < len(set.union(*used)) <= 3


def test_a_worker_process_keeps_to_its_share(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert set(threads.on_threads(thread_of, range(4))) == {threading.get_ident()}


def test_a_long_frame_in_batches_and_threads_scores_as_a_short_one(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=900).round(2), "z": rng.random(900), "job": rng.choice(list("abc"), 900)})
    model = afield.fit(rows, rows["x"] + (rows["job"] == "a") > rng.normal(size=900), method="source")
    expected = model.predict_proba(rows)
    monkeypatch.setattr(reading, "FRAME_BATCH_ROWS", 700)
    monkeypatch.setattr(encoding, "THREADED_ROWS", 1)
    monkeypatch.setattr(encoding, "CACHED_CELLS", 1)
    monkeypatch.setattr(base, "CACHED_ENTRIES", 500)
    np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=1e-12)
    with pytest.raises(afield.InputError, match="row 801 of column 'x'"):
        model.predict_proba(rows.assign(x=rows["x"].astype(str).where(rows.index != 800, "high")))
