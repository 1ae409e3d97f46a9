import re
import shlex

from typer.testing import CliRunner

from afield.cli import app


def test_the_demo_shows_what_totals_buy_and_its_commands_repeat_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = CliRunner().invoke(app, ["demo"]).stdout
    source_only, _, _, totals, labels = map(float, re.findall(r"  +([\d.]+)%", printed))
    assert totals > max(source_only + 5, labels - 2)

    change_folder, *commands = printed.split("To repeat it:\n")[1].replace("\\\n", "").splitlines()
    monkeypatch.chdir(shlex.split(change_folder)[1])
    results = [CliRunner().invoke(app, shlex.split(command)[1:]) for command in commands]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert f"{totals:.1f}%" in results[-1].stdout


def test_the_demo_never_replaces_a_users_file(tmp_path):
    (tmp_path / "totals.csv").write_text("ward,ill\n")
    result = CliRunner().invoke(app, ["demo", str(tmp_path)])
    assert result.exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["ward,ill\n"]
