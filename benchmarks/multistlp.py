"""MultiSTLP beside scikit-learn's SVMs on the pooled sources.

    python benchmarks/multistlp.py DATA [alone] [news] [reviews] [large] [growth] [readings]

DATA holds newsgroups.parquet and amazon_reviews.npz. Half of each target is given in random groups of 10, with their
totals, and both sides are scored on the other half. `news` and `large` take minutes, nearly all of them in SVC;
`alone` makes the same fits of MultiSTLP without the others, in seconds.
`readings` compares the paper's literal readings with the defaults, given only 5% of the target.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.svm import SVC, LinearSVC
from timing import best_time, peak_megabytes, print_row

from afield import MultiSourceTransferSVM

NEWS_DOMAINS = [
    ("rec.autos", "sci.crypt"),
    ("rec.motorcycles", "sci.electronics"),
    ("rec.sport.baseball", "sci.med"),
    ("rec.sport.hockey", "sci.space"),
]


@dataclass
class Task:
    name: str
    X: object
    y: np.ndarray
    domain: np.ndarray  # -1 for the target
    grouped_share: float = 0.5
    seed: int = 0

    def __post_init__(self):
        source = np.flatnonzero(self.domain >= 0)
        target = np.random.default_rng(self.seed).permutation(np.flatnonzero(self.domain < 0))
        seen, scored = np.split(target, [10 * round(self.grouped_share * len(target) / 10)])
        rows, group = np.append(source, seen), np.arange(len(seen)) // 10
        self.source, self.scored = (self.X[source], self.y[source]), (self.X[scored], self.y[scored])
        self.stacked = self.X[rows], self.y[rows], self.domain[rows], np.append(np.zeros(len(source), int), group)
        self.totals = pd.crosstab(group, self.y[seen])

    def fit_ours(self, **options):
        return MultiSourceTransferSVM(**options).fit(*self.stacked, totals=self.totals)

    def time_ours(self, **options):
        seconds, model = best_time(lambda: self.fit_ours(**options), 2)
        accuracy, peak = 100 * model.score(*self.scored), peak_megabytes(lambda: self.fit_ours(**options))
        print(f"{self.name}, {model.kernel_}: {seconds:.3g} s, {accuracy:.1f}% | peak {peak:.0f} MB", flush=True)

    def race(self, theirs, name, repeats=3, **options):
        our_time, ours = best_time(lambda: self.fit_ours(**options), 4)
        their_time, _ = best_time(lambda: theirs.fit(*self.source), repeats)
        print_row(
            f"{self.name}, {ours.kernel_}",
            (our_time, ours.score(*self.scored)),
            name,
            (their_time, theirs.score(*self.scored)),
            f"| peak {peak_megabytes(lambda: self.fit_ours(**options)):.0f} MB",
        )


def news_task(data):
    posts = pd.read_parquet(data / "newsgroups.parquet")
    domains = {name: index - 1 for index, pair in enumerate(reversed(NEWS_DOMAINS)) for name in pair}
    posts = posts[posts["group"].isin(domains)]
    X = TfidfVectorizer(sublinear_tf=True, min_df=2).fit_transform(posts["text"])
    return Task("news", X, posts["group"].str.startswith("sci").to_numpy(), posts["group"].map(domains).to_numpy())


def news(data):
    task = news_task(data)
    task.race(SVC(kernel="linear"), "SVC, linear", repeats=1)
    # On rows of unit length, this is the kernel that both would choose.
    task.race(SVC(gamma=0.5), "SVC, rbf", repeats=1, kernel="rbf", width=2.0)


def readings(data):
    task = news_task(data)
    draws = [replace(task, grouped_share=0.05, seed=seed) for seed in range(10)]
    literal = [
        {"matching_ridge": 0},
        {"mean_matching": "features", "matching_ridge": 0},
        {"source_weighting": "eq11"},
        {"coupling": "literal"},
        {"intercept": "solver"},
    ]
    for options in [{}, *literal, {name: value for reading in literal for name, value in reading.items()}]:
        accuracies = [100 * draw.fit_ours(**options).score(*draw.scored) for draw in draws]
        print(f"{np.mean(accuracies):.1f}% (sd {np.std(accuracies):.1f}) {options or 'defaults'}", flush=True)


def reviews_task(data):
    labels = np.load(data / "amazon_reviews.npz")
    X = TfidfTransformer(sublinear_tf=True).fit_transform(sparse.load_npz(data / "amazon_reviews.npz"))
    domain = np.where(labels["domain"] == "kitchen", -1, pd.factorize(labels["domain"])[0])
    return Task(f"{len(domain):,} reviews", X, labels["y"], domain)


def reviews(data):
    reviews_task(data).race(LinearSVC(), "LinearSVC")


def clouds(rows, features=20):
    """Three sources and a target. Each class is eight overlapping clouds, which move from domain to domain."""
    rng = np.random.default_rng(0)
    centres = 0.8 * rng.normal(size=(16, features))
    moves = rng.normal(size=(4, 16, features)) * np.array([0.2, 0.2, 0.2, 0.4])[:, None, None]
    domain = np.append(np.arange(rows) % 3, np.full(rows // 5, -1))
    cloud = rng.integers(16, size=len(domain))
    X = centres[cloud] + moves[domain, cloud] + rng.normal(size=(len(domain), features))
    return Task(f"{rows:,} x {features}", X, cloud % 2, domain)


def large(_):
    clouds(100_000).race(SVC(cache_size=2000), "SVC, rbf", repeats=1, kernel="rbf")


def growth(_):
    for rows in (20_000, 200_000):
        clouds(rows).time_ours()


def alone(data):
    task = news_task(data)
    task.time_ours()
    task.time_ours(kernel="rbf", width=2.0)
    reviews_task(data).time_ours()
    clouds(100_000).time_ours(kernel="rbf")


if __name__ == "__main__":
    benchmarks = {work.__name__: work for work in (alone, news, reviews, large, growth, readings)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("which", nargs="*", help=f"any of {', '.join(benchmarks)}; all by default")
    arguments = parser.parse_args()
    for name in arguments.which or benchmarks:
        benchmarks[name](arguments.data)
