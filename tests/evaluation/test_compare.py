import json

import numpy as np
import pandas as pd
import pytest
from clinic import patients
from matplotlib.figure import Figure
from samples import shifted_blobs
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.evaluation.comparison.folds import proportional_sample
from afield.learners.source.estimator import SourceOnlyClassifier
from afield.privacy.noise import noise_variance

SMALL = {"sizes": 10, "epsilons": (), "n_jobs": 1}
pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")


def sites(names=("a", "b", "c"), rows=60):
    return pd.concat([patients(rows, seed).assign(site=name) for seed, name in enumerate(names)], ignore_index=True)


def blobs():
    """Two sources, and a shifted domain "new" of 200 rows."""
    sample = shifted_blobs(shift=2.0, rows=50)
    return sample.X, sample.y, np.where(sample.domain < 0, "new", sample.domain.astype(str))


def spy(told):
    """A method that notes each problem, and the rows that it is then asked about."""
    calls = []

    class Asked:
        def __init__(self, predictor):
            self.predictor = predictor

        def scores(self, X):
            calls[-1]["asked"] = X
            return self.predictor.scores(X)

    class Spy(SourceOnlyClassifier):
        needs_totals = told == "totals"

        def fit_problem(self, problem):
            calls.append({"problem": problem})
            self.predictor_ = Asked(super().fit_problem(problem).predictor_)
            return self

    return Spy(C=1.0), calls


def positions_in(X, rows):
    return np.array([np.flatnonzero((row == X).all(axis=1))[0] for row in rows])


@pytest.mark.usefixtures("quick_ceiling")
def test_the_floor_is_what_fit_and_scikit_learn_give_on_each_held_out_domain():
    rows = sites()
    found = afield.compare(rows, "disease", domain="site", methods="source", hold_out=["a", "c"], **SMALL)
    floor = found.by_domain.query("method == 'source'").set_index("domain")
    assert list(floor.index) == ["a", "c"]
    for name in floor.index:
        held = rows[rows["site"] == name]
        model = afield.fit(rows[rows["site"] != name], "disease", domain="site", method="source")
        truth, predicted = held["disease"], model.predict(held)
        expected = {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, predicted),
            "recall": metrics.recall_score(truth, predicted, pos_label="ill"),
            "precision": metrics.precision_score(truth, predicted, pos_label="ill"),
            "brier": 2 * metrics.brier_score_loss(truth == "ill", model.predict_proba(held)[:, 0]),
            "auc": metrics.roc_auc_score(truth == "ill", model.predict_proba(held)[:, 0]),
            "log_loss": metrics.log_loss(truth, model.predict_proba(held)),
        }
        expected["skill"] = 1 - expected["brier"] / 0.5
        assert floor.loc[name, list(expected)].to_dict() == pytest.approx(expected)
    assert found.table["accuracy"][0] == pytest.approx(floor["accuracy"].mean())


@pytest.mark.usefixtures("quick_ceiling")
def test_scored_rows_are_never_seen_and_totals_count_the_seen_rows():
    X, y, domain = blobs()
    method, calls = spy("totals")
    afield.compare(X, y, domain=domain, methods=method, hold_out="new", sizes=10, epsilons=0.5, n_jobs=1)
    scored = []
    for call in calls:
        problem, groups = call["problem"], call["problem"].groups
        seen, asked = positions_in(X, problem.target), positions_in(X, call["asked"])
        assert sorted([*seen, *asked]) == list(np.flatnonzero(domain == "new"))
        assert "new" not in domain[positions_in(X, problem.source)]
        assert 7 <= groups.sizes.min() <= groups.sizes.max() <= 14
        true_counts = pd.crosstab(groups.index, y[seen]).to_numpy()
        if groups.variance.any():
            assert groups.variance == pytest.approx(noise_variance(0.5, 2))
            assert (groups.counts != true_counts).any()
        else:
            np.testing.assert_allclose(groups.counts, true_counts)
            scored += list(asked)
    assert len(calls) == 4
    assert len(set(scored)) == 200


@pytest.mark.usefixtures("quick_ceiling")
def test_without_totals_the_held_out_labels_change_nothing_that_a_method_sees():
    X, y, domain = blobs()
    runs = []
    for labels in (y, np.where(domain == "new", np.arange(len(y)) % 3, y)):
        method, calls = spy("rows")
        afield.compare(X, labels, domain=domain, methods=method, hold_out="new", max_rows=80, **SMALL)
        runs.append([call["problem"] for call in calls])
    assert [problem.target is None for problem in runs[0]] == [False, False, True]
    for first, second in zip(*runs, strict=True):
        assert len(first.labels) == 80
        for name in ("source", "labels", "classes", "target"):
            np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.usefixtures("quick_ceiling")
def test_the_encoding_is_refitted_and_learns_words_only_from_rows_that_are_seen():
    rows = sites()
    rows.loc[rows["site"] == "c", "comment"] += " zebra"
    method, calls = spy("rows")
    afield.compare(rows, "disease", domain="site", methods=method, hold_out="c", **SMALL)
    source, held = rows[rows["site"] != "c"], rows[rows["site"] == "c"]
    blind = afield.fit(source, "disease", domain="site", method="source").encoding.feature_names()
    told = afield.fit(source, "disease", domain="site", target=held[:30], method="source").encoding.feature_names()
    assert len(told) > len(blind)
    assert calls[-1]["problem"].source.shape[1] == len(blind)
    assert calls[0]["problem"].source.shape[1] > len(blind)


@pytest.mark.usefixtures("quick_ceiling")
def test_real_groups_are_tried_and_are_no_feature():
    rows = sites()
    method, calls = spy("totals")
    options = {"domain": "site", "hold_out": "a", "sizes": (), "epsilons": (), "n_jobs": 1}
    found = afield.compare(rows, "disease", methods=method, group="ward", ignore="comment", **options)
    model = afield.fit(rows[60:], "disease", domain="site", ignore=["ward", "comment"], method="source")
    assert [len(call["problem"].groups.counts) for call in calls] == [4, 4]
    assert calls[0]["problem"].source.shape[1] == len(model.encoding.feature_names())
    assert found.conclusions.with_totals().setting.size is None


@pytest.mark.usefixtures("quick_ceiling")
def test_the_domain_may_be_the_group_and_domains_are_then_held_out_together(tmp_path):
    rows = sites("abcdef", rows=40).drop(columns="comment")
    method, calls = spy("totals")
    options = {"domain": "site", "group": "site", "methods": method, "sizes": (), "epsilons": (), "n_jobs": 1}
    assert afield.compare(rows, "disease", **options).domains == ["a, c and e", "b, d and f"]
    assert {(len(call["problem"].groups.counts), len(call["problem"].labels)) for call in calls} == {(3, 120)}
    assert all(call["problem"].columns is not None for call in calls)  # as in a fit, where trees need them

    rows.to_csv(tmp_path / "rows.csv", index=False)
    arguments = "--label disease --domain site --group site --hold-out a --hold-out b --exact --size 20 --jobs 1 --json"
    run = CliRunner().invoke(app, ["compare", str(tmp_path / "rows.csv"), "--method", "source", *arguments.split()])
    assert json.loads(run.stdout)["domains"] == ["a and b"]


def test_where_a_class_is_rare_skill_decides_and_the_shift_mends_a_change_of_shares():
    rng = np.random.default_rng(0)
    domain = np.repeat(["a", "new"], 1200)
    y = (rng.random(2400) < np.where(domain == "a", 0.02, 0.3)).astype(int)
    X = rng.normal(y[:, None], size=(2400, 2))
    found = afield.compare(X, y, domain=domain, methods=spy("totals")[0], hold_out="new", **SMALL)
    skill = found.table.set_index("method")["skill"]
    best = 1 / (1 + 0.7 / 0.3 * np.exp(1 - X[1200:].sum(axis=1)))
    assert found.metric == "skill"
    assert skill["source"] < 0.1
    assert skill["logit shift"] == pytest.approx(1 - np.mean((best - y[1200:]) ** 2) / y[1200:].var(), abs=0.08)


def test_on_a_shifted_domain_totals_are_found_worth_asking_for_in_any_number_of_processes():
    X, y, domain = blobs()
    options = {"domain": domain, "methods": ["multistlp", "stl-svm"], "hold_out": "new", "sizes": (10, 50)}
    found = afield.compare(X, y, **options, n_jobs=1)
    assert found.table[["setting", "method"]].drop_duplicates().to_numpy().tolist() == [
        ["nothing", "source"],
        ["totals", "multistlp"],
        ["totals", "logit shift"],
        ["labels", "stl-svm"],
        ["labels", "auto"],
    ]
    assert found.verdict == "yes"
    ax = found.plot(Figure().add_subplot())
    exact = found.table.query("setting == 'totals' and epsilon.isna() and method == 'multistlp'")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), exact[["size", "accuracy"]])
    in_two = afield.compare(X, y, **options, n_jobs=2)
    pd.testing.assert_frame_equal(in_two.table.drop(columns="seconds"), found.table.drop(columns="seconds"))


@pytest.mark.usefixtures("quick_ceiling")
def test_a_method_that_fails_is_reported_and_the_others_still_run():
    class Broken(LogisticRegression):
        def fit(self, X, y):
            raise RuntimeError("out of order")

    X, y, domain = blobs()
    with pytest.warns(afield.AfieldWarning, match="Broken failed with 'new' held out.*RuntimeError: out of order"):
        found = afield.compare(X, y, domain=domain, methods=[Broken(), LogisticRegression()], hold_out="new", **SMALL)
    accuracy = found.table.set_index("method")["accuracy"]
    assert accuracy.isna().to_dict() == {"source": False, "Broken": True, "LogisticRegression": False, "auto": False}
    assert "failed" in str(found)
    assert json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.usefixtures("quick_ceiling")
def test_a_domain_whose_sources_have_one_class_is_dropped_and_a_leak_is_told_once():
    rows = sites(("a", "b"), rows=100)
    rows = rows[(rows["site"] == "a") | (rows["disease"] == "ill")].assign(hint=lambda r: r["disease"] + "!")
    with pytest.warns(afield.AfieldWarning) as caught:
        found = afield.compare(rows, "disease", domain="site", methods="source", **SMALL)
    said = [str(warning.message) for warning in caught]
    assert found.domains == ["b"]
    assert sum("'a' could not be held out" in text for text in said) == 1
    assert sum("'hint' gives the label away" in text for text in said) == 1


def test_a_sample_keeps_the_shares_of_the_classes_and_a_row_of_each():
    codes = np.repeat([0, 1, 2], [700, 299, 1])
    kept = proportional_sample(np.arange(1000), codes, 100, np.random.default_rng(0))
    assert np.abs(np.bincount(codes[kept]) - [70, 30, 1]).max() <= 1
    assert len(set(kept)) == 100
    assert 999 in kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": None}, "at least two"),
        ({"domain": "patient_id"}, "No domain has 10"),
        ({"methods": "best"}, "no method 'best'"),
        ({"methods": []}, "no method to compare"),
        ({"methods": [LogisticRegression(), LogisticRegression(C=2)]}, "is taken"),
        ({"methods": {"source": "exemplars"}}, "is taken"),
        ({"hold_out": "z"}, "no domain 'z'"),
        ({"sizes": [0]}, "group size"),
        ({"epsilons": -1}, "epsilon must"),
        ({"metric": "f1"}, "metric must"),
        ({"positive": "unwell"}, "no class 'unwell'"),
        ({"group": "disease"}, "cannot be the label"),
        ({"hold_out": ["a", "b", "c"], "together": True}, "none to learn from"),
        ({"max_rows": 3}, "max_rows"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(afield.InputError, match=message):
        afield.compare(sites(), "disease", **{"domain": "site"} | options)


@pytest.mark.usefixtures("quick_ceiling")
def test_the_command_prints_json_and_writes_a_table_and_an_escaped_page(tmp_path):
    sites(("<b>a</b>", "=b")).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["compare", str(tmp_path / "rows.csv"), "--label", "disease", "--domain", "site", "--jobs", "1"]
    arguments += ["--method", "multistlp,exemplars", "--size", "10", "--hold-out", "<b>a</b>", "--quiet"]
    files = ["-o", str(tmp_path / "scores.csv"), "--report", str(tmp_path / "page.html")]
    run = CliRunner().invoke(app, [*arguments, *files, "--json"])
    printed, page = json.loads(run.stdout), (tmp_path / "page.html").read_text()
    assert printed["notes"]
    assert len(run.stderr.splitlines()) == len(printed["warnings"])
    assert [row["accuracy"] for row in printed["by_domain"]] == pytest.approx(pd.read_csv(files[1])["accuracy"])
    assert "&lt;b&gt;a&lt;/b&gt;" in page
    assert "<b>" not in page
    assert "Rows in a group" in page
    assert printed["whether_totals"][0] in page
    refused = CliRunner().invoke(app, [*arguments, "--report", arguments[1]])
    assert (refused.exit_code, "also an input" in refused.stderr) == (2, True)


@pytest.mark.usefixtures("quick_ceiling")
@pytest.mark.parametrize("histogram", [False, True])
def test_whether_rows_are_a_histogram_reaches_every_fit(histogram):
    X, y, domain = blobs()
    method, calls = spy("totals")
    afield.compare(np.abs(X), y, domain=domain, methods=method, hold_out="new", histogram=histogram, **SMALL)
    assert {call["problem"].histogram for call in calls} == {histogram}
