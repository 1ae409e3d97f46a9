import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import patients, visits, ward_totals
from typer.main import get_command
from typer.testing import CliRunner

import afield
from afield.cli import app

TARGET = patients(80, seed=1)
FIT = "fit source.csv --label disease --method source -o model.afield"
WITH_TOTALS = "--group ward --totals totals.csv"


def run(command):
    return CliRunner().invoke(app, shlex.split(command))


def read(source):
    return pd.read_csv(source, dtype={"ward": str}, keep_default_na=False, na_values="")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    patients().to_csv(folder / "source.csv", index=False)
    TARGET.to_csv(folder / "target.csv", index=False)
    ward_totals(TARGET).to_csv(folder / "totals.csv")
    afield.fit(folder / "source.csv", "disease", ignore="ward", method="source").save(folder / "old.afield")
    return folder


@pytest.fixture(autouse=True)
def files(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_fit_writes_the_model_the_scored_target_and_the_report(figures_as_text):
    result = run(f"{FIT} --target target.csv {WITH_TOTALS} --target-out scored.csv --report fit.html")
    assert result.exit_code == 0
    assert "totals for 4 groups" in result.stdout
    assert "Note: Left out as identifiers" in result.stderr
    scored = read("scored.csv")
    np.testing.assert_allclose(scored.groupby("ward")[["p_ill", "p_well"]].sum(), ward_totals(TARGET), atol=0.01)
    assert afield.load("model.afield").diagnostics.target_rows == 80
    assert "<html" in Path("fit.html").read_text()


def test_fit_takes_column_options_and_prints_json_quietly():
    result = run(f"{FIT} --ignore ward --ignore cost --kind smoker=category --unknown age=45 --json --quiet")
    assert (json.loads(result.stdout)["classes"], result.stderr) == (["ill", "well"], "")
    names = afield.load("model.afield").encoding.feature_names()
    assert {"smoker = True", "age (blank)"} <= set(names)
    assert "cost" not in names


def test_predict_prints_the_rows_in_order_with_their_predictions():
    scored = read(io.StringIO(run("predict old.afield target.csv").stdout))
    assert list(scored) == [*TARGET, "prediction", "p_ill", "p_well"]
    pd.testing.assert_frame_equal(scored[list(TARGET)], TARGET)
    model = afield.load("old.afield")
    np.testing.assert_allclose(scored[["p_ill", "p_well"]], model.predict_proba(TARGET))
    assert scored["prediction"].tolist() == model.predict(TARGET).tolist()
    records = json.loads(run("predict old.afield target.csv --json").stdout)
    assert [record["prediction"] for record in records] == scored["prediction"].tolist()


def test_predict_with_totals_and_a_threshold_to_parquet():
    result = run(f"predict old.afield target.csv {WITH_TOTALS} --positive ill --threshold 0.1 -o out.parquet --json")
    assert json.loads(result.stdout)["rows"] == 80
    scored = pd.read_parquet("out.parquet")
    np.testing.assert_allclose(scored.groupby("ward")["p_ill"].sum(), ward_totals(TARGET)["ill"], atol=0.01)
    assert scored["p_ill"].between(0.1, 0.5).any()
    assert ((scored["prediction"] == "ill") == (scored["p_ill"] >= 0.1)).all()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit source.csv --label disease -o source.csv", "also an input"),
        (f"{FIT} --report model.afield", "another output"),
        (f"{FIT} --target-out scored.csv", "--target"),
        (f"{FIT} --kind age", "COLUMN=VALUE"),
        (f"{FIT} --encoding martian", "no encoding"),
        (f"{FIT} --target target.csv --target-out scored.csv --positive sick --threshold 0.2", "no class 'sick'"),
        ("predict old.afield target.csv -o target.csv", "also an input"),
        ("predict old.afield totals.csv -o out.csv", "no column 'age'"),
        ("predict old.afield clash.csv -o out.csv", "already a column 'p_ill'"),
        ("predict old.afield target.csv -o no/out.csv", "no folder"),
        ("predict old.afield target.csv --group ward", "give both"),
        ("predict target.csv target.csv", "target.csv"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_writes_nothing(command, cause):
    TARGET.assign(p_ill=0).to_csv("clash.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(("name", "command"), get_command(app).commands.items())
def test_help_has_an_example_and_explains_every_option(name, command):
    assert f"Example: afield {name}" in command.help
    assert [option.name for option in command.params if not option.help] == []


def test_a_warning_is_printed_once():
    patients().assign(hint=lambda rows: rows["disease"] + "!").to_csv("source.csv", index=False)
    printed = " ".join(run(FIT).output.split())
    (finding,) = afield.load("model.afield").diagnostics.column_findings
    assert printed.count(finding.text) == 1


def test_predicting_imports_no_learner():
    script = (
        "import sys; from afield.cli import app; app(['predict', 'old.afield', 'target.csv', '-o', 'out.csv'], "
        "standalone_mode=False); print([m for m in ('sklearn', 'numba', 'afield.learners') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
    assert len(read("out.csv")) == 80


@pytest.mark.parametrize("option", ["-o", "--report"])
def test_a_model_or_a_report_never_replaces_a_data_file(option):
    Path("other.csv").write_text("a,b")
    result = run(f"{FIT} {option} other.csv")
    assert (result.exit_code, Path("other.csv").read_text()) == (2, "a,b")
    assert "would be lost" in result.stderr


def test_a_dash_is_standard_output_and_a_workbook_holds_the_same():
    printed = read(io.StringIO(run("predict old.afield source.csv -o -").stdout))
    assert run("predict old.afield source.csv -o scored.xlsx").exit_code == 0
    book = pd.read_excel("scored.xlsx", engine="openpyxl")
    assert book["prediction"].tolist() == printed["prediction"].tolist()
    np.testing.assert_allclose(book[["age", "weight", "p_ill"]], printed[["age", "weight", "p_ill"]])


@pytest.mark.parametrize("method", ["exemplars", "multistlp --exact-kernel"])
def test_a_model_of_source_rows_needs_its_flag_and_replaces_nothing_without(method):
    before = Path("old.afield").read_bytes()
    command = f"fit source.csv --label disease --target target.csv {WITH_TOTALS} --method {method} -o old.afield"
    command += " --ignore comment --target-out scored.csv"
    result = run(command)
    assert result.exit_code == 2
    assert "--keep-source-rows" in result.stderr
    assert Path("old.afield").read_bytes() == before
    assert not Path("scored.csv").exists()
    assert run(f"{command} --keep-source-rows").exit_code == 0
    assert "source rows" in afield.load("old.afield").predictor.holds()


def test_an_id_reaches_fit_and_compare(quick_ceiling):
    rows = visits(40, 5)[["person", "pulse", "disease"]]
    rows.assign(site=rows["person"] % 2, job=np.where(rows["person"] < 4, "spy", "cook")).to_csv("v.csv", index=False)
    assert run("fit v.csv --label disease --domain site --id person --method source -o v.afield").exit_code == 0
    assert afield.load("v.afield").encoding.feature_names() == ["pulse", "job = cook"]
    command = "compare v.csv --label disease --domain site --method source --size 10 --exact --jobs 1 --id"
    assert run(f"{command} person").exit_code == 0
    assert run(f"{command} nobody").exit_code == 2
