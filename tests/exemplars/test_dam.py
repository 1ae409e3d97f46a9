import cvxpy as cp
import numpy as np
import pytest
from samples import shifted_blobs
from scipy.spatial.distance import cdist
from scipy.special import expit

import afield
from afield import DomainAdaptationMachine, InputError, LowRankExemplarClassifier
from afield.predictors.base import SOURCE_ROWS, TARGET_ROWS


def test_published_form_solves_equations_15_to_18():
    sample = shifted_blobs(3, 4, rows=15, target_rows=30)
    teacher = LowRankExemplarClassifier(C1=1, C2=0.1, lambda1=0.1, lambda2=1, top_k=3, preprocess=None)
    model = DomainAdaptationMachine(teacher, C=1, smoothness=2, virtual_labels="published", exact_kernel=True)
    model.fit(sample.X, sample.y, sample.domain)
    assert not hasattr(teacher, "classes_")

    proba = expit(teacher.fit(sample.X, sample.y, sample.domain).predictor_.parts[0].scores(sample.target))
    proba /= proba.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.virtual_labels_, proba / np.median(proba))

    values, vectors = np.linalg.eigh(np.exp(-cdist(sample.target, sample.target, "sqeuclidean") / model.width_))
    features, ours = vectors * np.sqrt(values.clip(0)), model.predictor_.parts[0].scores(sample.target)
    for label, virtual in enumerate(model.virtual_labels_.T):
        w, b, f = cp.Variable(30), cp.Variable(), cp.Variable(30)
        misses = cp.sum(cp.pos(cp.abs(features @ w + b - f) - 0.001))
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + misses + 2 / 2 * cp.sum_squares(f - virtual))).solve()
        np.testing.assert_allclose(ours[:, label], features @ w.value + b.value, atol=5e-3)
    highest = model.predictor_.parts[0].scores(sample.new_X).argmax(axis=1)
    np.testing.assert_array_equal(model.predict(sample.new_X), highest)


@pytest.mark.parametrize(
    ("options", "held"),
    [({"keep_source_rows": True}, {SOURCE_ROWS}), ({}, set()), ({"exact_kernel": True}, {TARGET_ROWS})],
)
@pytest.mark.filterwarnings("ignore:The model holds the target's rows")
def test_it_holds_only_the_rows_it_may_and_predicts_as_the_exact_kernel(options, held, tmp_path):
    sample = shifted_blobs(3)
    X, y = sample.source
    model = afield.fit(X, label=y, target=sample.target, method=DomainAdaptationMachine(**options))
    model.save(tmp_path / "dam.afield")
    loaded = afield.load(tmp_path / "dam.afield")
    exact = afield.fit(X, label=y, target=sample.target, method=DomainAdaptationMachine(exact_kernel=True))
    assert loaded.predictor.holds() == held
    assert np.mean(np.asarray(loaded.predict(sample.new_X)) == np.asarray(exact.predict(sample.new_X))) > 0.97


def test_it_improves_on_the_exemplars_under_a_shift():
    gains = []
    for seed in range(4):
        sample = shifted_blobs(3, 20, shift=2.5, seed=seed)
        machine = DomainAdaptationMachine(exact_kernel=True).fit(sample.X, sample.y, sample.domain)
        gains.append(sample.accuracy(machine) - sample.accuracy(LowRankExemplarClassifier().fit(*sample.source)))
    assert np.mean(gains) > 0.02


def test_a_tiny_target_still_gives_a_model_of_every_class():
    sample = shifted_blobs(3, target_rows=1, shift=0.2)
    assert sample.accuracy(DomainAdaptationMachine().fit(sample.X, sample.y, sample.domain)) > 0.85


def test_a_large_target_is_sampled():
    sample = shifted_blobs()
    model = DomainAdaptationMachine(max_target_rows=80).fit(sample.X, sample.y, sample.domain)
    assert model.virtual_labels_.shape == (80, 2)
    assert len(model.target_proba_) == 200


def test_it_needs_a_target():
    with pytest.raises(InputError, match="target"):
        DomainAdaptationMachine().fit(*shifted_blobs().source)


@pytest.mark.parametrize("bad", [{"C": 0}, {"smoothness": -1}, {"virtual_labels": "raw"}, {"exemplars": "default"}])
def test_bad_parameters_are_named(bad):
    sample = shifted_blobs()
    with pytest.raises(InputError, match=next(iter(bad))):
        DomainAdaptationMachine(**bad).fit(sample.X, sample.y, sample.domain)
