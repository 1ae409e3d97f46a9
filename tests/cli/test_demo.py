import re
import shlex

import numpy as np
from typer.testing import CliRunner

from afield.cli import app


def test_the_demo_shows_what_totals_buy_and_its_commands_repeat_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, ["demo"]).stdout
    trees, nothing, totals, labels = np.array(re.findall(r"([\d.]+)% +([\d.]+)\n", printed), dtype=float)
    accuracy, skill = totals
    assert max(trees[1], nothing[1]) + 5 < skill < labels[1] + 1

    change_folder, *commands = printed.split("To repeat it:\n")[1].replace("\\\n", "").splitlines()
    monkeypatch.chdir(shlex.split(change_folder)[1])
    results = [CliRunner().invoke(app, shlex.split(command)[1:]) for command in commands]
    assert [result.exit_code for result in results] == [0, 0, 0, 0]
    assert f"{accuracy:.1f}%" in results[-1].stdout


def test_the_demo_never_replaces_a_users_file(tmp_path):
    (tmp_path / "totals.csv").write_text("ward,ill\n")
    result = CliRunner().invoke(app, ["demo", str(tmp_path)])
    assert result.exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["ward,ill\n"]
