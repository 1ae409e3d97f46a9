"""Time low-rank exemplars against what a user would run instead.

    python benchmarks/exemplars.py DATA [products] [decaf] [resnet] [large] [exact]

`products` takes seconds: it sets a fit beside its own matrix products. `exact` takes minutes, and runs only if named.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits
from timing import at_its_best, best_time, peak_megabytes, print_row

from afield import LowRankExemplarClassifier

C1, C2, LAMBDA, TOP_K = 10.0, 1.0, 10.0, 5


def exemplars(**others):
    return LowRankExemplarClassifier(
        C1=C1, C2=C2, lambda1=LAMBDA, lambda2=LAMBDA, top_k=TOP_K, preprocess=None, **others
    )


@threadpool_limits.wrap(1, user_api="blas")  # on more threads, these small fits are many times slower
def loop_of_fits(X, y):
    """Eq. 2, with no low-rank term, by one scikit-learn fit for each row. The last column is the intercept."""
    X = np.column_stack([X, np.ones(len(X), dtype=X.dtype)])
    weights = np.empty_like(X)
    for label in np.unique(y):
        rows = np.vstack([X[:1], X[y != label]])
        is_positive = np.arange(len(rows)) == 0
        for row in np.flatnonzero(y == label):
            rows[0] = X[row]
            fitted = LogisticRegression(C=0.5, fit_intercept=False).fit(
                rows, is_positive, np.where(is_positive, C1, C2)
            )
            weights[row] = fitted.coef_[0]
    return weights


def fused_accuracy(weights, y, new_X, new_y):
    proba, classes = expit(new_X @ weights[:, :-1].T + weights[:, -1]), np.unique(y)
    scores = [np.sort(proba[:, y == label])[:, -TOP_K:].mean(axis=1) for label in classes]
    return np.mean(classes[np.argmax(scores, axis=0)] == new_y)


def its_products(X, evaluations):
    """The two products of every evaluation, in one call each, and on wide rows the Gram matrix and its factor."""
    rows = np.column_stack([X, np.ones(len(X), dtype=X.dtype)])
    if X.shape[1] >= len(X):
        rows = np.linalg.cholesky(rows @ rows.T + np.eye(len(X), dtype=X.dtype))
    weights = rows.copy()
    for _ in range(round(evaluations)):
        (weights @ rows.T) @ rows


def against_the_loop(name, X, y, scored):
    """`scored` holds the source and target rows and labels of a split with a shift, for the accuracies."""
    seconds, model = best_time(lambda: exemplars().fit(X, y), 3)
    gap = model.objective_ / exemplars(tol=1e-7).fit(X, y).objective_ - 1
    loop_of_fits(X[::20], y[::20])
    loop_seconds, weights = best_time(lambda: loop_of_fits(X, y), 1)
    source, source_y, target, target_y = scored
    if source is not X:
        model, weights = exemplars().fit(source, source_y), loop_of_fits(source, source_y)
    print_row(
        f"{name}, {X.shape[0]:,} x {X.shape[1]:,}",
        (seconds, model.score(target, target_y)),
        "a loop of LogisticRegression",
        (loop_seconds, fused_accuracy(weights, source_y, target, target_y)),
        f"| {100 * gap:.3f}% above the optimum",
    )


def unit_features(folder, name):
    file = np.load(folder / f"{name}.npz")
    return normalize(file["X"].astype(np.float32)), file["y"], file["domain"]


def decaf(folder):
    """Timed on both domains together; the accuracies are from webcam to dslr."""
    X, y, domain = unit_features(folder, "office_caltech_decaf6_dslr_webcam")
    source = domain == "webcam"
    against_the_loop("DeCAF6", X, y, (X[source], y[source], X[~source], y[~source]))


def resnet(folder):
    X, y, domain = unit_features(folder, "office_caltech_resnet50_stage3")
    is_source = np.isin(domain, ["amazon", "caltech"])
    source, labels = X[is_source], y[is_source]
    against_the_loop("ResNet", source, labels, (source, labels, X[~is_source], y[~is_source]))


def products(folder):
    X, y, domain = unit_features(folder, "office_caltech_resnet50_stage3")
    is_source = np.isin(domain, ["amazon", "caltech"])
    X, y = X[is_source], y[is_source]
    seconds, model = best_time(lambda: exemplars().fit(X, y), 6)
    least, _ = best_time(lambda: its_products(X, model.n_evaluations_), 6)
    print(f"ResNet, {len(X):,} x {X.shape[1]:,}: {seconds:.3g} s, {seconds / least:.2f}x its products' {least:.3g} s")


def shifted_classes(rows, features=256, classes=10, domains=5):
    """Gaussian classes with correlated noise. Each domain moves each class's centre; the target is one more."""
    rng = np.random.default_rng(0)
    centres = 0.25 * rng.normal(size=(classes, features)) + 0.15 * rng.normal(size=(domains + 1, classes, features))
    mixing = np.eye(features) + rng.normal(size=(features, 16)) @ rng.normal(size=(16, features)) / features
    y, domain = rng.integers(classes, size=rows + 5000), np.r_[rng.integers(domains, size=rows), np.full(5000, domains)]
    X = ((centres[domain, y] + rng.normal(size=(len(y), features))) @ mixing).astype(np.float32)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def large(_folder):
    X, y, target, target_y = shifted_classes(100_000)
    seconds, model = best_time(lambda: LowRankExemplarClassifier().fit(X, y), 2)
    other_seconds, other = at_its_best(lambda: LogisticRegression(max_iter=1000).fit(X, y))
    megabytes = peak_megabytes(lambda: LowRankExemplarClassifier().fit(X, y))
    print_row(
        "Defaults, 100,000 x 256",
        (seconds, model.score(target, target_y)),
        "one LogisticRegression",
        (other_seconds, other.score(target, target_y)),
        f"| {megabytes:.0f} MB",
    )


def exact(_folder):
    """The default settings, as one unblocked problem on the preprocessed rows."""
    X, y, target, target_y = shifted_classes(100_000)
    sphere = LowRankExemplarClassifier().fit(X, y).predictor_.scaling
    started = time.perf_counter()
    model = LowRankExemplarClassifier(preprocess=None, intercept=False, max_exemplars=None)
    model.fit(sphere.apply(X[:15_000]), y[:15_000])
    print(
        f"The exact solver on 15,000 x 256: {time.perf_counter() - started:.3g} s, "
        f"{100 * model.score(sphere.apply(target), target_y):.1f}%"
    )


if __name__ == "__main__":
    benchmarks = {work.__name__: work for work in (products, decaf, resnet, large, exact)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(benchmarks)[:-1])
    options = parser.parse_args()
    for name in options.names:
        benchmarks[name](options.data)
