import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from afield.cli import app

FIXTURES = Path(__file__).parent / "fixtures"


def inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *map(str, arguments)])


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("text", ["'ill', 'well'", "60 rows in 2 domains", "'notes', with 9 words", "no source row and no target row"]),
        ("blend", ["blend, linear, kernel", "source rows, or near copies of them, but no target row"]),
    ],
)
def test_it_says_what_a_model_is_and_holds(name, phrases):
    text = inspect(FIXTURES / f"{name}.afield").stdout
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_json_gives_each_columns_kind():
    data = json.loads(inspect(FIXTURES / "text.afield", "--json").stdout)
    kinds = {column["name"]: column["kind"] for column in data["columns"]}
    assert kinds == {"age": "number", "smoker": "category", "notes": "text"}
    assert (data["method"], data["holds"]) == ("source", [])


def test_a_saved_model_writes_its_report_but_never_over_itself(tmp_path, figures_as_text):
    model = shutil.copy(FIXTURES / "totals.afield", tmp_path)
    assert inspect(model, "--report", model).exit_code == 2
    assert inspect(model, "--report", tmp_path / "report.html").exit_code == 0
    assert "held back" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_truncated_file_exits_2_with_its_cause(tmp_path):
    (tmp_path / "m.afield").write_bytes((FIXTURES / "linear.afield").read_bytes()[:-200])
    result = inspect(tmp_path / "m.afield")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "truncated" in result.stderr
