"""Small seeded problems with a real shift, for all tests to share."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression


@dataclass
class Sample:
    """Stacked rows in the estimators' convention, and fresh target rows to score."""

    X: np.ndarray
    y: np.ndarray
    domain: np.ndarray
    group: np.ndarray
    totals: pd.DataFrame
    new_X: np.ndarray
    new_y: np.ndarray

    @property
    def source(self):
        return self.X[self.domain >= 0], self.y[self.domain >= 0]

    @property
    def target(self):
        return self.X[self.domain < 0]

    @property
    def with_totals(self):
        return {"sample_domain": self.domain, "sample_group": self.group, "totals": self.totals}

    def accuracy(self, model):
        return float(np.mean(model.predict(self.new_X) == self.new_y))


def shifted_blobs(classes=2, features=8, sources=2, rows=100, target_rows=200, group_size=10, shift=1.0, seed=0):
    """Gaussian classes whose centres move a little between sources, and by `shift` in the target."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(classes, features))

    def draw(means, count):
        y = rng.permutation(np.arange(count) % classes)
        return means[y] + rng.normal(size=(count, features)), y

    parts = [draw(centres + 0.2 * rng.normal(size=centres.shape), rows) for _ in range(sources)]
    moved = centres + shift * rng.normal(size=centres.shape)
    parts.append(draw(moved, target_rows))
    X, y = (np.concatenate(values) for values in zip(*parts, strict=True))
    domain = np.concatenate([np.repeat(np.arange(sources), rows), np.full(target_rows, -1)])
    group = np.concatenate([np.full(sources * rows, np.nan), np.arange(target_rows) // group_size])
    totals = pd.crosstab(group[domain < 0], y[domain < 0]).rename_axis(index=None, columns=None)
    return Sample(X, y, domain, group, totals, *draw(moved, 1000))


def far_target(classes, seed=0):
    """The sources' classes differ only in the first half of the columns, and the target's only in the second."""
    sample = shifted_blobs(classes, features=16, target_rows=500, shift=1.5, seed=seed)
    noise = np.random.default_rng(seed).normal(size=(len(sample.X) + len(sample.new_X), 8))
    own, new = np.split(noise, [len(sample.X)])
    is_target = sample.domain < 0
    sample.X[~is_target, 8:] = own[~is_target]
    sample.X[is_target, :8] = own[is_target]
    sample.new_X[:, :8] = new
    return sample


def supervised_accuracy(sample):
    """Of a model that is given every label of the target."""
    return sample.accuracy(LogisticRegression().fit(sample.target, sample.y[sample.domain < 0]))
