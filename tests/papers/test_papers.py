import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC
from typer.testing import CliRunner

from afield.cli import app
from afield.learners.multistlp.estimator import MultiSourceTransferSVM
from afield.papers import data, multistlp, protocol
from afield.papers.rerun import rerun


def papers(*arguments):
    return CliRunner().invoke(app, ["papers", *map(str, arguments)])


def test_table_1_sets_each_method_beside_its_published_figure(stand_ins):
    (table,) = rerun(stand_ins, tables=["1"], tasks=["Cam 0-3 to 4"], quick=True)
    figures, file = table.figures.set_index("method"), np.load(stand_ins / data.IXMAS)
    X, y, is_target = file["X"], file["y"], file["domain"] == "cam4"
    predicted = SVC(kernel="linear").fit(X[~is_target], y[~is_target]).predict(X[is_target])
    assert figures.loc["SVM", "ours"] == pytest.approx(100 * balanced_accuracy_score(y[is_target], predicted))
    assert (figures["ours"] > 60).all()
    assert figures["published"].count() == 9
    assert f"{figures.loc['LRE-SVMs', 'ours']:.1f} [75.0]" in str(table)


def test_a_quick_run_gives_every_table_and_plot_of_the_multistlp_paper(stand_ins, tmp_path):
    tasks = ["--task", "r vs s", "--task", "U1 vs U3"]
    run = papers(stand_ins, "--paper", "multistlp", *tasks, "--quick", "--plots", tmp_path, "--json")
    accuracy, *_, times, tests, moves = (pd.DataFrame(table["results"]) for table in json.loads(run.stdout))
    assert set(accuracy["method"]) == set(multistlp.COLUMNS)
    assert accuracy["ours"].notna().all()
    assert (accuracy.query("method in ('SVM', 'MultiSTLP', 'searched')")["ours"] > 80).all()
    assert accuracy.set_index(["task", "method"]).loc[("r vs s", "MultiSTLP"), "published"] == 94.12
    assert times.set_index(["task", "method"]).loc[("U1 vs U3", "ARTL"), "published"] == 6.25
    assert (len(tests), len(moves)) == (18, 18)
    assert [path.read_bytes()[1:4] for path in tmp_path.iterdir()] == [b"PNG"] * 3
    assert "cannot be compared" in run.stderr


def test_the_protocol_scores_each_row_twice_and_never_one_that_was_grouped(stand_ins):
    seen = []

    class Spy(MultiSourceTransferSVM):
        def _learn(self, problem):
            seen.append(problem)
            return super()._learn(problem)

    task = data.MULTISTLP_TASKS[-1]
    outcomes = protocol.run_task(stand_ins, task, {}, {"spy": Spy()}, 10, quick=False)
    rows = data.load_task(stand_ins, task, quick=False)[0].tables[0].matrix.toarray()
    assert sorted(np.concatenate([one.positions for one in outcomes])) == sorted([*range(100, 150)] * 2)
    assert [problem.domain_names for problem in seen] == [("u00",), ("u01",)] * 5
    for problem, outcome in zip(seen, outcomes, strict=True):
        assert problem.groups.sizes.tolist() == [10, 10, 10]
        assert not {*map(tuple, problem.target)} & {*map(tuple, rows[outcome.positions])}


def test_the_wilcoxon_test_pairs_the_folds():
    rng = np.random.default_rng(0)
    accuracy = {method: rng.uniform(0.7, 0.9, 10) for method in multistlp.COLUMNS}
    scores = pd.DataFrame(accuracy).melt(var_name="method", value_name="accuracy", ignore_index=False).sort_index()
    figures = multistlp.wilcoxon_table(scores.assign(task="r vs s").reset_index(), data.MULTISTLP_TASKS[:1]).figures
    expected = [wilcoxon(accuracy["MultiSTLP"], accuracy[method]).pvalue for method in figures["method"]]
    np.testing.assert_allclose(figures["p"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "amazon_reviews.npz"),
        (["--paper", "exemplars", "--table", "10"], "--table must be one of '1', '2'"),
        (["--table", "1", "--task", "r vs s"], "no task 'r vs s'"),
        (["--task", "r vs s", "--table", "10", "--plots", "."], "--table sensitivity"),
    ],
)
def test_bad_input_is_refused_before_any_work(stand_ins, options, message):
    run = papers(stand_ins, *options)
    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr
