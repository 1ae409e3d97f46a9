import html
import re
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import shifted_blobs

import afield
from afield import plots
from afield.diagnostics.cautions import cautions
from afield.report.model import sections
from afield.report.page import Page, Section, Table, write_page

MARKUP = "<script>x()</script>"
ODD_NAMES = [MARKUP, r"$\frac{$ & $x$", '"><b onclick="x()">', "年齢\x07", "{{ 7 * 7 }}", "long" * 60]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def odd_model(method, classes=2, target_rows=200):
    """A model whose columns, classes and domains all have names that need escaping."""
    sample = shifted_blobs(classes, features=6, sources=3, rows=40, target_rows=target_rows, shift=2.0)
    names, is_source = np.array(ODD_NAMES), sample.domain >= 0
    rows = pd.DataFrame(sample.X, columns=ODD_NAMES)
    known = {"target": rows[~is_source], "group": sample.group[~is_source]}
    known["totals"] = sample.totals.rename(columns=ODD_NAMES.__getitem__)
    labels, domain = names[sample.y[is_source]], names[sample.domain[is_source]]
    return afield.fit(rows[is_source], labels, domain=domain, method=method, **(known if target_rows else {}))


@pytest.fixture(scope="module")
def models():
    return {
        "tally": odd_model("tally"),
        "multistlp": odd_model("multistlp", classes=3),
        "exemplars": odd_model("exemplars", target_rows=0),
    }


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


def reported(model, tmp_path):
    model.report(tmp_path / "report.html")
    return Parsed(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("tally", {"distances", "shifts", "shares", "totals", "correlations"}),
        ("multistlp", {"distances", "shifts", "weights", "shares", "correlations"}),
        ("exemplars", {"distances", "latent_map", "correlations"}),
    ],
)
def test_the_page_shows_what_applies_with_names_as_text_and_links_to_nothing(models, tmp_path, method, expected):
    model = models[method]
    drawn = [section for section in sections(model.diagnostics) if section.draw]
    assert {section.draw.func.__name__.removeprefix("draw_") for section in drawn} == expected
    page = reported(model, tmp_path)
    assert page.tags.count("svg") == len(drawn)
    warned = [caution.text for caution in cautions(model.diagnostics, model.predictor.holds())]
    for text in [model.diagnostics.summary, *warned, *(section.finding for section in drawn)]:
        assert text in " ".join(page.texts)
    assert set(ODD_NAMES[:3]) <= set(page.texts)  # each on its own, as a label in a figure
    assert not {"script", "b", "link"} & set(page.tags)
    assert not [name for name, _ in page.attributes if name.startswith("on")]
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))


def test_a_loaded_model_writes_the_same_page_whatever_the_users_settings(models, tmp_path):
    models["tally"].report(tmp_path / "first.html")
    models["tally"].save(tmp_path / "m.afield")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        settings = matplotlib.rcParams.copy()
        afield.load(tmp_path / "m.afield").report(tmp_path / "second.html")
        assert repr(matplotlib.rcParams.copy()) == repr(settings)
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()


def test_a_far_target_a_changed_mix_a_scarce_class_and_held_rows_are_cautions():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(200) % 20 == 0, "rare", "usual")
    source = rng.normal(size=(200, 2)) + 3 * (labels == "rare")[:, None]
    model = afield.fit(source, labels, domain=np.arange(200) // 100, target=source[:50] + 3, method="source")
    kinds = {caution.kind for caution in cautions(model.diagnostics, {"source rows"})}
    assert kinds >= {"far target", "class shares", "scarce class", "holds rows"}


@pytest.mark.parametrize(("target_rows", "phrase"), [(0, "saw no rows"), (9, "too few to describe")])
def test_one_source_and_hardly_any_target_still_make_a_page(tmp_path, target_rows, phrase, figures_as_text):
    sample = shifted_blobs(classes=15, sources=1)
    model = afield.fit(*sample.source, target=sample.target[:target_rows] if target_rows else None, method="source")
    assert phrase in " ".join(reported(model, tmp_path).texts)


def test_the_shell_escapes_a_table(tmp_path):
    section = Section("Methods", "All did well.", table=Table([MARKUP, "accuracy"], [[MARKUP, "80%"]]))
    write_page(tmp_path / "page.html", Page("kind", "title", [], [], [], [section], [], "footer"))
    assert Parsed(tmp_path / "page.html").texts.count(MARKUP) == 2


def widths(ax):
    return [bar.get_width() for bars in ax.containers for bar in bars]


@pytest.mark.parametrize(
    ("plot", "method", "drawn", "expected"),
    [
        (plots.source_distances, "exemplars", widths, lambda fit: np.sort(fit.sources.to_others)),
        (plots.column_shifts, "tally", widths, lambda fit: fit.shifts.gaps),
        (plots.source_weights, "multistlp", widths, lambda fit: np.sort(fit.sources.weights)[::-1]),
        (plots.class_shares, "exemplars", widths, lambda fit: fit.shares.source),
        (plots.drivers, "tally", widths, lambda fit: [*fit.drivers.before, *fit.drivers.after]),
        (
            plots.held_out_totals,
            "tally",
            lambda ax: ax.collections[0].get_offsets().T,
            lambda fit: [fit.held_out.released[:, 1], fit.held_out.predicted[:, 1]],
        ),
        (
            plots.latent_domains,
            "exemplars",
            lambda ax: ax.images[0].get_array(),
            lambda fit: fit.latent_maps[0].likelihoods,
        ),
    ],
)
def test_each_plot_draws_its_numbers_on_the_users_axis(models, plot, method, drawn, expected):
    ax = Figure().add_subplot()
    assert plot(models[method], ax) is ax
    np.testing.assert_allclose(drawn(ax), expected(models[method].diagnostics))


def test_a_plot_that_does_not_apply_says_what_it_needs(models):
    with pytest.raises(afield.InputError, match="needs totals"):
        plots.held_out_totals(models["exemplars"], Figure().add_subplot())
    with pytest.raises(afield.InputError, match="Choose from"):
        plots.latent_domains(models["exemplars"], Figure().add_subplot(), label="absent")


FRAMES = """<iframe src="report.html" width="360"></iframe><iframe src="report.html" width="1200"></iframe><pre></pre>
<script>onload = () => document.querySelector("pre").textContent = [0, 1].map(frame => {
  const page = frames[frame].document, root = page.documentElement;
  const boxes = [...page.querySelectorAll("svg text")].map(text => text.getBoundingClientRect());
  const inside = boxes.filter(box => box.left >= 0 && box.right <= root.clientWidth && box.height >= 8);
  return [root.scrollWidth - root.clientWidth, boxes.length, inside.length].join(" ");
}).join(" ")</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_in_chromium_every_label_is_legible_and_nothing_overflows_narrow_or_wide(models, tmp_path):
    labels = reported(models["tally"], tmp_path).tags.count("text")
    (tmp_path / "frames.html").write_text(FRAMES)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    run = subprocess.run([CHROMIUM, *options, (tmp_path / "frames.html").as_uri()], capture_output=True, timeout=120)
    measured = html.unescape(re.search("<pre>(.*?)</pre>", run.stdout.decode())[1])
    assert labels > 30
    assert measured == f"0 {labels} {labels} 0 {labels} {labels}"
