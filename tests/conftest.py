import os
from pathlib import Path

import pytest

# Tests run in two processes, and on small inputs more BLAS threads only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets beside the checkout. Tests that use it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data")
    return folder


@pytest.fixture
def figures_as_text(monkeypatch):
    """Pages get each figure's words and numbers in place of its picture, whose layout takes most of a page's time."""
    from markupsafe import Markup
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    def words(draw, *_):
        figure = Figure()
        draw(figure.add_subplot())
        return Markup(" ").join(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr("afield.report.page._svg", words)


@pytest.fixture
def quick_ceiling(monkeypatch):
    """The method "auto" fits the source alone. Every comparison runs it, and few tests look at what it scores."""
    from afield.fitting.methods import METHODS

    monkeypatch.setattr("afield.evaluation.comparison.plan.CAN_USE_TOTALS", ())
    monkeypatch.setitem(METHODS, "auto", METHODS["source"])
