import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import afield

SOLVE = """
import numpy as np
from afield.numerics import descent, gram, smo
print(*smo.solve_simplex(np.eye(2), np.zeros(2), 1e-9).coefficients)
"""


@pytest.mark.parametrize("is_writable", [False, True])
def test_solvers_run_whether_or_not_their_code_can_be_cached(tmp_path, is_writable):
    package = shutil.copytree(Path(afield.__file__).parent, tmp_path / "afield", ignore=lambda *_: ["__pycache__"])
    home = tmp_path / "home"
    # Permissions do not bind root, but nobody can make a folder where a file stands.
    home.touch()
    if not is_writable:
        (package / "numerics" / "__pycache__").touch()
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    env |= {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    run = subprocess.run([sys.executable, "-c", SOLVE], env=env, capture_output=True, text=True)
    assert run.stdout.split() == ["0.5", "0.5"], run.stderr
    assert any(tmp_path.rglob("*.nbi")) == is_writable
