"""Tally and auto, with totals for groups of 10, against logistic regression given all the labels.

python benchmarks/tally.py [dense sparse auto growth]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from timing import at_its_best, best_time, peak_megabytes, print_row

import afield

NEW_ROWS = 20_000


def dense_rows(rows, features=100, classes=10):
    """Correlated Gaussian classes, whose centres move in the target. Half of the rows are the source."""
    rng = np.random.default_rng(0)
    y, half = rng.integers(classes, size=rows + NEW_ROWS), rows // 2
    centres = rng.normal(size=(classes, features)) * 3 / features**0.5
    X = rng.standard_normal((len(y), features), dtype=np.float32)
    X[:half] += centres[y[:half]]
    X[half:] += (0.6 * centres + 0.8 * rng.permuted(centres, axis=1))[y[half:]]
    return X @ (np.eye(features) + rng.normal(size=(features, features)) / (2 * features**0.5)).astype(np.float32), y


def sparse_rows(rows, features=100_000, words=50):
    """Zipf-distributed words. Each leans to a class, and in the target half of them lean afresh."""
    rng = np.random.default_rng(0)
    y, is_target = rng.integers(2, size=rows + NEW_ROWS), np.arange(rows + NEW_ROWS) >= rows // 2
    leans = rng.normal(size=(2, features)) * 0.25
    leans[1, ::2] = leans[0, ::2]
    columns = np.empty((len(y), words), dtype=np.int32)
    for domain, label in np.ndindex(2, 2):
        chances = np.exp(leans[domain] * (2 * label - 1)) / np.arange(20, features + 20)
        chosen = (is_target == domain) & (y == label)
        columns[chosen] = rng.choice(features, (chosen.sum(), words), p=chances / chances.sum())
    starts = np.arange(len(y) + 1, dtype=np.int32) * words
    X = sparse.csr_array((np.ones(columns.size, dtype=np.float32), columns.ravel(), starts), (len(y), features))
    X.sum_duplicates()
    return normalize(X), y


def race(title, X, y, through_fit=False, learner=afield.TallyClassifier):
    (X, new_X), (y, new_y) = ((values[:-NEW_ROWS], values[-NEW_ROWS:]) for values in (X, y))
    half = len(y) // 2
    domain, group = np.repeat([0, -1], half), np.random.default_rng(1).permutation(half) // 10
    totals = pd.crosstab(group, y[half:])
    if through_fit:
        ours = partial(afield.fit, X[:half], y[:half], target=X[half:], group=group, totals=totals)
    else:
        ours = partial(learner().fit, X, np.where(domain < 0, -1, y), domain, np.tile(group, 2), totals)
    sides = [best_time(ours), at_its_best(partial(LogisticRegression(max_iter=1000).fit, X, y))]
    scored = [(seconds, np.mean(model.predict(new_X) == new_y)) for seconds, model in sides]
    ceiling = LogisticRegression(max_iter=1000).fit(X[half:][:100_000], y[half:][:100_000]).score(new_X, new_y)
    size = (X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes) / 1e6
    extra = (
        f"| {peak_megabytes(ours):.0f} MB beside an input of {size:.0f} MB | target labels alone {100 * ceiling:.1f}%"
    )
    print_row(title, scored[0], "LogisticRegression", scored[1], extra)


def main():
    cases = {
        "dense": lambda: race("tally, 1,000,000 x 100, 10 classes", *dense_rows(1_000_000)),
        "sparse": lambda: race("tally, sparse 200,000 x 100,000", *sparse_rows(200_000)),
        "auto": lambda: race("afield.fit, 1,000,000 x 100, 10 classes", *dense_rows(1_000_000), through_fit=True),
        "growth": lambda: [race(f"auto, {rows:,} x 100", *dense_rows(rows), True) for rows in (1000, 10_000, 100_000)],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; all by default")
    for name in parser.parse_args().cases or cases:
        cases[name]()


if __name__ == "__main__":
    main()
