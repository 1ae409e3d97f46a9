"""How the docstrings' examples run. The tests' own fixtures are in tests/conftest.py."""

from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parent / "tests"

# The one module that needs the extra `embed`, which `make test` does without.
collect_ignore = [] if find_spec("torch") else ["src/afield/embedding/pretrained.py"]


def pytest_ignore_collect(collection_path):
    """Looking for doctests imports every module, and one of the tests' helpers changes scikit-learn's settings."""
    is_helper = collection_path.suffix == ".py" and not collection_path.name.startswith("test_")
    return True if is_helper and collection_path.is_relative_to(TESTS) else None


@pytest.fixture(autouse=True)
def doctests_in_an_empty_folder(request):
    """An example may then write files by plain names."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
