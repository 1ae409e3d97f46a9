"""Work that is too large is refused at once, and long work shows its progress."""

import io
import time

import numpy as np
import pandas as pd
import pytest

import afield
from afield import progress
from afield.numerics import matrices

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
Y = X[:, 0] > RNG.normal(size=200)


def test_rows_times_classes_are_checked_against_memory(monkeypatch):
    monkeypatch.setattr(matrices, "SURELY_FREE_BYTES", 0)
    monkeypatch.setattr(matrices, "_total_bytes", lambda: 20_000)
    model = afield.fit(X, Y, target=X, method="source")
    many = np.tile(X, (5, 1))
    domain = np.repeat([0, -1], [200, 800])
    for work in (
        lambda: afield.fit(X, Y, target=many),
        lambda: afield.AutoClassifier().fit(many, np.tile(Y, 5), sample_domain=domain),
        lambda: model.predict_proba(many),
    ):
        with pytest.raises(afield.InputError, match="rows with 2 classes need"):
            work()


@pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
def test_ten_groupings_can_be_named():
    groups = {f"by {number}": RNG.integers(4, size=200) for number in range(10)}
    totals = [pd.crosstab(values, Y, rownames=[name]) for name, values in groups.items()]
    rows = pd.DataFrame(X, columns=["x", "z"])
    model = afield.fit(rows, Y, target=rows.assign(**groups), group=list(groups), totals=totals, method="source")
    np.testing.assert_allclose(np.bincount(groups["by 9"], model.target_proba_[:, 1]), totals[9][True], atol=0.01)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("screen", "delay", "is_shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_only_a_long_stage_on_a_terminal_is_shown(screen, delay, is_shown, monkeypatch):
    stream = screen()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", delay)
    with progress.show_progress(), progress.stage("Outer"):
        for _ in progress.track([1], "Loop"):
            for _ in progress.track([1], "Inner"):
                time.sleep(0.3)
    shown = stream.getvalue()
    assert ("Outer" in shown and "Loop" in shown) if is_shown else not shown
    assert "Inner" not in shown
