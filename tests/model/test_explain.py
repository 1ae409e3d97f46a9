import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clinic import patients
from polls import RACE_EFFECTS, by_state, voters
from scipy.special import logit
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import get_scorer, roc_auc_score
from typer.testing import CliRunner

import afield
from afield.cli import app
from afield.explanation.rules import rule_for
from afield.explanation.trees import leaf_pushes
from afield.learners.boosting import from_lightgbm
from afield.predictors.base import Predictor
from afield.predictors.columns import Columns
from afield.predictors.kernel import Kernel
from afield.predictors.linear import RandomFeatures

pytestmark = pytest.mark.filterwarnings("ignore::afield.AfieldWarning")
FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.afield"))


@pytest.fixture(scope="module")
def model():
    return afield.fit(voters(3000, seed=1), "vote", ignore=["p", "state", "month"])


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_the_pushes_of_every_kind_of_model_add_up_to_the_log_odds(path):
    rows = json.loads(path.with_suffix(".json").read_text())["rows"]
    model = afield.load(path)
    proba = model.predict_proba(rows)
    for words in (False, True):
        found = model.explain(rows, positive=model.classes_[0], words=words)
        np.testing.assert_allclose(found.to_numpy(float).sum(axis=1), logit(proba[:, 0]), atol=1e-5)
        assert np.ptp(found["(baseline)"]) == 0
    default = proba[:, 1] if len(model.classes_) == 2 else proba.max(axis=1)
    np.testing.assert_allclose(model.explain(rows).to_numpy(float).sum(axis=1), logit(default), atol=1e-5)


def test_pushes_recover_each_columns_true_effect(model):
    rows = voters(1000).set_index(np.arange(1000)[::-1])
    found = model.explain(rows)
    assert list(found.columns) == ["age", "noise", "race", "(baseline)"]
    assert found.index.equals(rows.index)
    for column, true in (("age", rows["age"] / 8), ("race", rows["race"].map(RACE_EFFECTS)), ("noise", 0 * rows["p"])):
        assert np.abs(found[column] - (true - true.mean())).mean() < 0.2


def test_a_trees_pushes_are_the_steps_along_its_path():
    import lightgbm

    X = np.random.default_rng(0).normal(size=(500, 4))
    data = lightgbm.Dataset(X, X[:, 0] * X[:, 1] + X[:, 2])
    booster = lightgbm.train({"verbosity": -1, "min_data_in_leaf": 3, "boost_from_average": False}, data, 3)
    expected = np.zeros((3, 32, 4))

    def mean(node):
        if "leaf_value" in node:
            return node["leaf_value"], node["leaf_count"]
        (left, a), (right, b) = mean(node["left_child"]), mean(node["right_child"])
        return (left * a + right * b) / (a + b), a + b

    def paths(node, pushes):
        if "leaf_value" in node:
            yield pushes
            return
        for child in (node["left_child"], node["right_child"]):
            yield from paths(child, pushes + np.eye(4)[node["split_feature"]] * (mean(child)[0] - mean(node)[0]))

    for own, tree in zip(expected, booster.dump_model()["tree_info"], strict=True):
        own[: tree["num_leaves"]] = list(paths(tree["tree_structure"], np.zeros(4)))
    trees = from_lightgbm(booster, Columns.of_numbers(4), np.array([[-0.5, 0.5]]))
    np.testing.assert_allclose(leaf_pushes(trees), expected, atol=1e-6)


def test_a_predictor_with_no_rule_gets_the_shapley_values_of_pairs():
    class Product(Predictor):
        def score_batch(self, X):
            return np.outer(X[:, 0] * X[:, 1] + X[:, 2] ** 3, [0, 1])

        def working_width(self):
            return 1

    found = rule_for(Product(), np.zeros(4), np.arange(4)).pushes(np.array([[2.0, 3, -1, 5]]), np.array([[-1, 1]]))
    np.testing.assert_allclose(found, [[3, 3, -1, 0]], atol=1e-9)


def test_near_the_average_row_the_kernels_pushes_are_gradient_times_move():
    draw = np.random.default_rng(0).standard_normal
    centre, move = draw(3), 0.01 * draw(3)
    kernel = Kernel(draw((6, 3)), 4.0, draw((6, 2)), draw(2), ())
    for predictor in (kernel, RandomFeatures(draw((2, 5)), draw((10, 2)), draw(2), basis=draw((3, 2)))):
        found = rule_for(predictor, centre, np.arange(3)).pushes((centre + move)[None], np.array([[-1.0, 1]]))
        expected = (predictor.scores(centre + np.diag(move)) - predictor.scores(centre[None])) @ [-1, 1]
        np.testing.assert_allclose(found[0], expected, atol=0.05 * np.abs(expected).max())


def test_with_totals_and_a_base_of_scores_each_has_its_own_push():
    rows = voters(1000, shift=1, effects=0.5).assign(risk=voters(1000)["p"])
    model = afield.fit(target=rows[["noise", "risk", "state"]], base={"yes": "risk"}, **by_state(rows))
    found = model.explain(rows, **by_state(rows))
    np.testing.assert_allclose(found.sum(axis=1), logit(model.predict_proba(rows, **by_state(rows))[:, 1]), atol=1e-5)
    assert set(found.columns) == {"noise", "risk", "(totals)", "(baseline)"}
    assert np.corrcoef(found["risk"], logit(rows["risk"]))[0, 1] > 0.98


def test_the_reasons_of_a_text_are_its_own_words_even_if_the_model_does_not_spell_them():
    rng = np.random.default_rng(0)
    ill = np.arange(1000) % 2
    comments = [" ".join(f"zq{word}x" for word in rng.integers(0, 500, 6) + 400 * sick) for sick in ill]
    rows = pd.DataFrame({"comment": comments, "disease": ill})
    found = afield.fit(rows, "disease", method="source").reasons(rows[:50], 8)
    for comment, (_, own) in zip(comments, found.iterrows(), strict=False):
        words = {reason.removeprefix("comment: ") for reason in own[::2].dropna()}
        assert words <= set(comment.split())
    assert found["reason_1"].notna().all()
    assert found["push_7"].isna().all()


def test_predict_adds_the_largest_reasons_for_each_prediction(tmp_path):
    rows = patients(40, seed=1, text=False)
    model = afield.fit(patients(text=False), "disease", method="source")
    model.save(tmp_path / "m.afield")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["predict", str(tmp_path / "m.afield"), str(tmp_path / "rows.csv"), "--reasons"]
    pushes = model.explain(rows, positive="ill").drop(columns="(baseline)")
    largest = pushes.to_numpy()[np.arange(40), pushes.abs().to_numpy().argmax(axis=1)]
    for options, signs in (([], np.where(model.predict(rows) == "ill", 1, -1)), (["--positive", "ill"], 1)):
        found = pd.read_csv(io.StringIO(CliRunner().invoke(app, [*arguments, "2", *options]).stdout))
        assert list(found.columns[-4:]) == ["reason_1", "push_1", "reason_2", "push_2"]
        assert found["reason_1"].tolist() == pushes.abs().idxmax(axis=1).tolist()
        np.testing.assert_allclose(found["push_1"], signs * largest)
    assert CliRunner().invoke(app, [*arguments, "0"]).exit_code == 2


def test_scikit_learn_takes_a_model_for_a_fitted_classifier(model):
    rows = voters(300)
    X, y = rows[["age", "race", "noise"]], rows["vote"]
    assert is_classifier(model)
    assert get_scorer("roc_auc")(model, X, y) == roc_auc_score(y, model.predict_proba(X)[:, 1])
    assert permutation_importance(model, X, y, random_state=0).importances_mean.argsort().tolist() == [2, 1, 0]
    by_race = partial_dependence(model, X, ["race"], categorical_features=["race"])["average"][0]
    assert by_race.argsort().tolist() == [1, 2, 0]
    assert model.explain(X).equals(pickle.loads(pickle.dumps(afield.Model(model.contents))).explain(X))
    with pytest.raises(afield.InputError, match="fitted already"):
        model.fit(X, y)
