"""Reaching a cluster, from Python and the command line, and what is refused."""

import shlex
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from clinic import patients, ward_totals
from partitioned import as_folder
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.cluster.connection import connected
from afield.fitting import engine

SOURCE = patients(150, text=False).drop(columns="ward")


@pytest.fixture
def folder(tmp_path):
    return as_folder(SOURCE, tmp_path / "source")


def test_the_command_line_fits_on_a_scheduler_and_scores_the_target(client, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    target = patients(120, seed=1, text=False).assign(ward=np.arange(120) % 12)
    as_folder(target, tmp_path / "target")
    ward_totals(target).to_csv("totals.csv")
    command = (
        f"fit source --label disease --target target --group ward --totals totals.csv -o model.afield "
        f"--target-out scored.csv --report fit.html --scheduler {client.scheduler.address}"
    )
    result = CliRunner().invoke(app, shlex.split(command))
    assert result.exit_code == 0, result.stderr
    in_memory = afield.fit(SOURCE, "disease", target=target, group="ward", totals="totals.csv")
    np.testing.assert_allclose(afield.load("model.afield").predict_proba(target), in_memory.predict_proba(target))
    scored = pd.read_csv("scored.csv")
    assert scored["patient_id"].tolist() == target["patient_id"].tolist()
    np.testing.assert_allclose(scored.groupby("ward")[["p_ill", "p_well"]].sum(), ward_totals(target), atol=0.05)
    assert "<html" in (tmp_path / "fit.html").read_text()


def test_the_active_client_is_used_and_left_open(client):
    with client.as_current(), connected(None) as found:
        assert found is client
    assert client.status == "running"


def test_a_local_cluster_listens_on_loopback_only_and_is_closed():
    def listening():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN}

    before = listening()
    with connected(None):
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() == before


def test_a_script_needs_no_main_guard(folder, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import afield\nprint(afield.fit({str(folder)!r}, 'disease', method='source').classes_)")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (result.stdout, result.stderr) == ("['ill' 'well']\n", "")


def test_other_methods_take_small_tables_and_refuse_large_ones(client, folder, monkeypatch):
    model, in_memory = (afield.fit(rows, "disease", method="exemplars") for rows in (folder, SOURCE))
    np.testing.assert_array_equal(model.predict_proba(SOURCE), in_memory.predict_proba(SOURCE))
    monkeypatch.setattr(engine, "MOST_GATHERED_BYTES", 5000)
    with pytest.raises(afield.InputError, match=r"'exemplars' needs all rows in memory.*'auto', 'source' or 'tally'"):
        afield.fit(folder, "disease", method="exemplars", scheduler=client)


def test_a_bad_cell_is_named_by_its_row_in_the_whole_table(client, tmp_path):
    target = SOURCE.assign(cost=np.where(np.arange(150) == 120, np.inf, SOURCE["cost"]))
    with pytest.raises(afield.InputError, match="row 121 of column 'cost'"):
        afield.fit(SOURCE, "disease", target=as_folder(target, tmp_path / "target"), scheduler=client)


def test_rows_that_move_between_passes_are_refused(client):
    restless = dd.from_pandas(SOURCE, 2).map_partitions(lambda rows: rows.sample(frac=1))
    with pytest.raises(afield.InputError, match="changed between two passes"):
        afield.fit(restless, "disease", scheduler=client)


def test_a_frame_that_dask_shuffles_keeps_its_order(client):
    shuffled = dd.from_pandas(SOURCE, 2).shuffle("city")
    model = afield.fit(shuffled, "disease", method="exemplars", scheduler=client)
    assert np.mean(model.predict(SOURCE) == SOURCE["disease"]) > 0.7


def test_other_refusals_name_the_cause(client, folder):
    cases = {
        "no column 'illness'": {"source": folder, "label": "illness"},
        "no column 'age' in the target": {"source": SOURCE, "target": dd.from_pandas(SOURCE.drop(columns="age"), 2)},
        "no rows in the source": {"source": dd.from_pandas(SOURCE[:0], 1)},
        "the source is an array": {"source": np.eye(4), "label": [0, 1, 0, 1], "target": folder},
        "Cannot reach a Dask scheduler": {"source": folder, "scheduler": "nonsense://127.0.0.1"},
    }
    for cause, arguments in cases.items():
        with pytest.raises(afield.InputError, match=cause):
            afield.fit(**{"label": "disease", "scheduler": client, **arguments})


def test_without_dask_the_extra_is_named(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "afield.cluster.connection")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(afield.InputError, match=r"pip install 'afield\[dask\]'"):
        afield.fit(folder, "disease")
