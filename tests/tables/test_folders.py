"""Folders of Parquet files and Dask frames, read as one table without a cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clinic import patients
from partitioned import as_folder
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.io.reading import read_batches, read_table

ROWS = patients(120)


@pytest.fixture(scope="module")
def model():
    return afield.fit(ROWS, "disease", method="source")


def test_predict_streams_a_folder_in_the_order_of_its_files(model, tmp_path):
    folder = as_folder(ROWS, tmp_path / "rows", 12)
    (folder / "_SUCCESS").touch()
    (folder / ".part.0.parquet").touch()
    assert [len(batch) for batch in read_batches(folder)] == [10] * 12
    model.save(tmp_path / "model.afield")
    command = ["predict", str(tmp_path / "model.afield"), str(folder), "-o"]
    assert CliRunner().invoke(app, [*command, str(tmp_path / "scored.parquet")]).exit_code == 0
    scored = pd.read_parquet(tmp_path / "scored.parquet")
    np.testing.assert_allclose(scored[["p_ill", "p_well"]], model.predict_proba(ROWS))
    assert "is also an input" in CliRunner().invoke(app, [*command, str(folder / "part.3.parquet")]).stderr


def test_a_dask_frame_is_read_a_partition_at_a_time(model):
    frame = dd.from_pandas(ROWS, 4)
    assert [len(batch) for batch in read_batches(frame)] == [30] * 4
    np.testing.assert_allclose(model.predict_proba(frame), model.predict_proba(ROWS))


def test_names_of_folders_become_columns(tmp_path):
    frame = pd.DataFrame({"ward": ["007", "7", "a/b", None], "year": [2023, 2023, 2024, 2024], "x": range(4)})
    frame.to_parquet(tmp_path / "rows", partition_cols=["ward", "year"])
    read = read_table(tmp_path / "rows").cells.sort_by("x").to_pydict()
    assert read == {"x": [0, 1, 2, 3], "ward": ["007", "7", "a/b", None], "year": [2023, 2023, 2024, 2024]}


def test_files_may_differ_in_column_order_and_width_of_type(tmp_path):
    pd.DataFrame({"x": [1], "word": [None]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"word": ["b"], "x": [2.5]}).to_parquet(tmp_path / "b.parquet")
    assert read_table(tmp_path).cells.to_pydict() == {"x": [1, 2.5], "word": [None, "b"]}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"x": [1], "y": [2]}, "has the column 'y'"),
        ({"x": ["one"]}, "disagree on a column's type"),
        (None, "b.parquet"),
    ],
)
def test_files_that_make_no_one_table_are_refused(tmp_path, second, cause):
    with pytest.raises(afield.InputError, match=r"no \.parquet file"):
        read_table(tmp_path)
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_bytes(b"torn" if second is None else pd.DataFrame(second).to_parquet())
    with pytest.raises(afield.InputError, match=cause):
        read_table(tmp_path)
