import numpy as np
from samples import shifted_blobs
from scipy import sparse

from afield import DomainAdaptationMachine


def test_the_machine_keeps_no_weight_on_the_words_of_a_small_target():
    X, y = shifted_blobs().source
    words = np.maximum(X @ np.random.default_rng(1).normal(size=(8, 600)) - 7.5, 0)
    words[:, -10:] = 0
    target = words[:2].copy()
    target[0, -10:-5] = 1
    rows, domain = sparse.csr_array(np.vstack([words, target])), np.repeat([0, -1], [len(y), 2])
    machine = DomainAdaptationMachine().fit(rows, np.append(y, [0, 0]), domain)
    # One row for each of the words that the source lacks: half of them are the target's.
    scores = machine.decision_function(sparse.csr_array(np.eye(600)[-10:]))
    np.testing.assert_allclose(scores, scores[0])
    assert machine.score(sparse.csr_array(words), y) > 0.8
