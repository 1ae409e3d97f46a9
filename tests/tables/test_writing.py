import csv

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import afield
from afield.io.outputs import check_outputs
from afield.io.reading import read_table
from afield.io.writing import write_batches, write_table


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    risky = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "'=1"]
    safe = ["-1", "+1.5", "-1e-05", "it's", "a=b", "x;=1", "007"]
    write_table(tmp_path / "out.csv", pd.DataFrame({"=name": risky + safe, "n": -1}))
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", "n"], *([f"'{text}", "-1"] for text in risky), *([text, "-1"] for text in safe)]
    assert '"x;=1"' in (tmp_path / "out.csv").read_text()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text("=+-@'\",;|\t\r\n #1.aé漢").map(str.strip), min_size=1, max_size=5),
    st.sampled_from(["csv", "tsv", "csv.gz", "tsv.bz2", "csv.zst", "parquet", "xlsx"]),
)
def test_what_is_written_reads_back_unchanged(tmp_path_factory, texts, ending):
    path = tmp_path_factory.getbasetemp() / f"round.{ending}"
    columns = {"=text": texts, "key": ["k"] * len(texts), "last": texts[::-1]}
    write_table(path, columns)
    assert read_table(path, names=list(columns)).cells.to_pydict() == columns


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), afield.InputError)]
)
def test_a_failure_part_way_leaves_the_old_file(name, failure, seen, tmp_path):
    def batches():
        yield pa.table({"a": [1]})
        raise failure

    (tmp_path / name).write_text("old")
    with pytest.raises(seen):
        write_batches(tmp_path / name, batches())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_an_output_may_not_be_an_input_by_another_name(tmp_path):
    (tmp_path / "rows.csv").touch()
    (tmp_path / "link.csv").hardlink_to(tmp_path / "rows.csv")
    with pytest.raises(afield.InputError, match="also an input"):
        check_outputs([tmp_path / "link.csv"], [tmp_path / "rows.csv"])


@pytest.mark.parametrize("ending", ["ods", "sav", "csv.xz", "zip", "parquet.gz", "xlsx.gz"])
def test_an_ending_that_is_not_written_is_refused(tmp_path, ending):
    with pytest.raises(afield.InputError, match=r"\.parquet"):
        write_table(tmp_path / f"out.{ending}", {"a": [1]})


def test_too_many_rows_for_a_workbook_are_refused_before_any_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(openpyxl, "Workbook", None)
    with pytest.raises(afield.InputError, match="1,048,575 rows"):
        write_batches(tmp_path / "out.xlsx", [pa.table({"a": pa.nulls(2**18)})] * 4)


def test_a_workbook_holds_no_formula_and_reads_back_unchanged(tmp_path):
    texts = [
        "=1+1",
        "'=A1",
        "@x",
        "#N/A",
        "a_x0041_b",
        "_x0041_x0042_",
        "a\uffff\x01\rb",
        "007",
        "1.10",
        "12345678901234567890",
        "-1",
        "2.5",
    ]
    write_table(tmp_path / "out.xlsx", {"=name": texts, "p": [1e-9] * len(texts)})
    names, shares = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [cell.data_type for cell in names] == ["s"] * 11 + ["n"] * 2
    assert shares[1].value == 1e-9
    assert read_table(tmp_path / "out.xlsx").column("=name").cells.to_pylist() == texts


def test_text_that_a_workbook_would_lose_is_refused(tmp_path):
    with pytest.raises(afield.InputError, match=r"\.csv or \.parquet"):
        write_table(tmp_path / "out.xlsx", {"a": ["a" * 40_000]})
    assert not list(tmp_path.iterdir())
