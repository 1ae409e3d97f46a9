import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from polls import by_state, totals_by, voters
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.diagnostics import expected_scores

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
SCORES = ("accuracy", "balanced_accuracy", "recall", "precision", "auc", "brier", "log_loss")


def kinds(found):
    return {(problem.kind, problem.column) for problem in found.problems}


def test_totals_for_groups_of_one_give_the_labelled_scores(poll):
    rows = voters(300).assign(state=range(300))
    options = {"positive": "yes", "threshold": 0.3}
    found, true = (
        afield.evaluate(poll, rows, **by_state(rows), **options),
        afield.evaluate(poll, rows, "vote", **options),
    )
    for name in SCORES:
        own = getattr(found, name)
        assert (own.low, own.value, own.high) == pytest.approx([getattr(true, name).value] * 3, abs=0.005)
        assert (own.estimated, getattr(true, name).estimated) == (True, False)


def test_from_rows_alone_the_scores_are_those_that_the_probabilities_expect():
    rows = voters(500)
    found = afield.evaluate({"yes": "p"}, rows, positive="yes")
    twice = {"y_true": np.repeat([1, 0], 500), "sample_weight": np.append(rows["p"], 1 - rows["p"])}
    p = np.tile(rows["p"], 2)
    assert found.auc.value == pytest.approx(metrics.roc_auc_score(y_score=p, **twice), abs=1e-4)
    assert found.recall.value == pytest.approx(metrics.recall_score(y_pred=p > 0.5, **twice), abs=1e-4)
    assert found.accuracy.value == pytest.approx(np.maximum(p, 1 - p).mean(), abs=1e-4)
    assert (found.moved, found.share_error) == (None, None)


def test_totals_correct_the_estimate_where_the_relation_to_the_label_has_changed(poll):
    rows = voters(6000, shift=1.5, effects=0.4)
    true = afield.evaluate(poll, rows, "vote", positive="yes")
    found = afield.evaluate(poll, rows, positive="yes", **by_state(rows))
    for name in SCORES:
        assert getattr(found, name).low <= getattr(true, name).value <= getattr(found, name).high, name
    assert abs(found.accuracy.value - true.accuracy.value) < 0.02
    assert afield.evaluate(poll, rows).accuracy.value > true.accuracy.value + 0.06


@pytest.mark.parametrize("slope", [3, -1])
def test_random_groups_unmask_scores_that_are_overconfident_or_backwards(slope):
    rows = voters(8000).assign(state=np.arange(8000) // 10, risk=lambda frame: expit(slope * logit(frame["p"])))
    found = afield.evaluate({"yes": "risk"}, rows, **by_state(rows))
    assert found.accuracy.value == pytest.approx(np.mean((rows["risk"] > 0.5) == (rows["vote"] == "yes")), abs=0.04)
    assert ("unexplained totals", None) in kinds(found)


def test_an_interval_from_a_sample_of_the_rows_is_about_that_from_all(poll, monkeypatch):
    rows = voters(6000, states=300)
    whole = afield.evaluate(poll, rows, **by_state(rows)).accuracy
    monkeypatch.setattr(expected_scores, "INTERVAL_ROWS", 1500)
    assert vars(afield.evaluate(poll, rows, **by_state(rows)).accuracy) == pytest.approx(vars(whole), abs=0.004)


def test_another_librarys_model_is_judged_as_its_scores_are():
    rows = voters()
    theirs = LogisticRegression().fit(rows[["age"]], rows["vote"])
    rows["risk"] = theirs.predict_proba(rows[["age"]])[:, 1]
    for known in ({"label": "vote"}, by_state(rows)):
        one, other = (afield.evaluate(model, rows, **known) for model in (theirs, {"yes": "risk"}))
        assert vars(one.log_loss) == pytest.approx(vars(other.log_loss))
    on_array = LogisticRegression().fit(rows[["age"]].to_numpy(), rows["vote"])
    found = afield.evaluate(on_array, rows[["age"]].to_numpy(), rows["vote"])
    assert found.accuracy.value == pytest.approx(theirs.score(rows[["age"]], rows["vote"]))


def test_rows_like_those_of_the_fit_seldom_have_a_problem():
    target = voters(seed=100, shift=0.5, effects=0.5)
    model = afield.fit(voters(seed=101), "vote", ignore=["p", "month"], target=target, **by_state(target))
    alarms = 0
    for seed in range(20):
        rows = voters(200 + 100 * seed, seed, shift=0.5, effects=0.5)
        alarms += bool(afield.evaluate(model, rows, **(by_state(rows) if seed % 2 else {"label": "vote"})).problems)
    assert alarms <= 1


def test_each_kind_of_problem_is_found_and_a_move_that_does_not_matter_is_none(poll):
    stale, odd, rows = voters(shift=0.6), voters(effects=2.5), voters()
    assert kinds(afield.evaluate(poll, stale, **by_state(stale))) == {("stale", None)}
    assert kinds(afield.evaluate(poll, stale, "vote")) == {("stale", None)}
    assert ("unexplained totals", None) in kinds(afield.evaluate(poll, odd, **by_state(odd)))
    assert ("unexplained labels", None) in kinds(afield.evaluate(poll, rows, rows["vote"].to_numpy()[::-1]))
    for change in (rows["age"] + 8, 50):
        assert kinds(afield.evaluate(poll, rows.assign(age=change))) == {("drift", "age")}
    assert kinds(afield.evaluate(poll, rows[rows["race"] != "b"])) == {("drift", "race")}
    assert kinds(afield.evaluate(poll, rows.assign(age=12 * rows["age"]))) == {("column", "age")}
    harmless = afield.evaluate(poll, rows.assign(noise=rows["noise"] + 1))
    assert [(move.column, move.change, move.matters) for move in harmless.moved] == [("noise", "higher", False)]
    assert harmless.problems == []


def test_strict_exits_1_only_on_a_problem(poll, tmp_path):
    model, table, totals = (str(tmp_path / name) for name in ("m.afield", "rows.csv", "totals.csv"))
    poll.save(model)
    for shift, expected in ((0, []), (1, ["stale"])):
        rows = voters(shift=shift)
        rows.drop(columns="vote").to_csv(table, index=False)
        totals_by(rows, "state").to_csv(totals)
        arguments = ["evaluate", model, table, "--group", "state", "--totals", totals]
        run = CliRunner().invoke(app, [*arguments, "--strict", "--json"])
        assert [problem["kind"] for problem in json.loads(run.stdout)["problems"]] == expected
        assert (run.exit_code, CliRunner().invoke(app, arguments).exit_code) == (len(expected), 0)


def test_a_file_from_before_fits_kept_a_reference_still_gives_estimates():
    path = Path(__file__).parents[1] / "model" / "fixtures" / "numbers.afield"
    rows = pd.DataFrame(json.loads(path.with_suffix(".json").read_text())["rows"] * 30)
    found = afield.evaluate(path, rows)
    assert found.moved is None
    assert 0.03 < found.accuracy.high - found.accuracy.low < 0.4


def test_a_few_groups_with_large_effects_do_not_hide_a_stale_share():
    before, after = (voters(4000, seed, states=3, shift=shift, effects=2.5) for seed, shift in ((1, 0), (2, 0.8)))
    with pytest.warns(afield.AfieldWarning):
        model = afield.fit(voters(), "vote", ignore=["p", "month", "state"], target=before, **by_state(before))
    assert ("stale", None) in kinds(afield.evaluate(model, after, **by_state(after)))
