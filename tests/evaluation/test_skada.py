"""Whatever imports skada runs in a process of its own."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(find_spec("skada") is None, reason="needs skada")


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_our_estimators_work_with_skada():
    run = python("-m", "pytest", "-q", "-p", "no:cacheprovider", str(HERE / "with_skada.py"))
    assert run.returncode == 0, run.stdout


def test_the_manuals_samples_run_and_print_what_they_say():
    code = "\n".join(
        re.findall(r"```python\n(.*?)```", (HERE.parents[1] / "docs/reference/estimators.md").read_text(), re.DOTALL)
    )
    run = python("-c", code)
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
