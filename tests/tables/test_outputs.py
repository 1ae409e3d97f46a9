"""No file is lost to a model or a report, and none is left half written."""

import signal
import subprocess
import sys

import pytest
from clinic import patients

import afield
from afield.io.outputs import written_whole

ROWS = patients(text=False)


@pytest.fixture(scope="module")
def model():
    return afield.fit(ROWS, "disease", method="source")


@pytest.mark.parametrize("name", ["keep.csv.gz", "keep.txt", "keep.data", "keep.zip", "keep.afield", "keep.html"])
def test_a_table_is_never_replaced_whatever_its_name(model, name, tmp_path):
    path = tmp_path / name
    ROWS.to_csv(path)
    before = path.read_bytes()
    for write in (model.save, model.report):
        with pytest.raises(afield.InputError, match="would be lost"):
            write(path)
    assert path.read_bytes() == before


def test_a_model_replaces_only_a_model_and_a_report_only_a_report(model, tmp_path):
    for write, other in ((model.save, model.report), (model.report, model.save)):
        path = tmp_path / write.__name__
        path.touch()  # as `mktemp` leaves it
        write(path)
        write(path)
        with pytest.raises(afield.InputError, match="would be lost"):
            other(path)


@pytest.mark.skipif(sys.platform == "win32", reason="has no such signal")
def test_a_process_that_is_told_to_stop_leaves_no_partial_file(tmp_path):
    program = """
import signal, sys
from afield.io.outputs import written_whole
with written_whole(sys.argv[1]) as scratch:
    scratch.write_text("half of the rows")
    signal.raise_signal(signal.SIGTERM)
"""
    path = tmp_path / "scored.csv"
    path.write_text("old")
    assert subprocess.run([sys.executable, "-c", program, path], check=False).returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_writing_leaves_the_handling_of_signals_as_it_was(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with written_whole(tmp_path / "rows.csv"):
        pass
    assert signal.getsignal(signal.SIGTERM) is before
